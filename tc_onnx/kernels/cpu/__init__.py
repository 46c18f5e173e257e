"""The CPU target: schedules, their lowering to vector loops, and C."""
