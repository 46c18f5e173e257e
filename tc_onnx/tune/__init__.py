"""Finding the fastest schedule for each kernel, and remembering it."""
