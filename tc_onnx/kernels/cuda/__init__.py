"""What belongs to NVIDIA GPUs: schedules, lowering, CUDA C++, and compiling and launching it."""
