"""What concerns the whole process: its signals, and the memory and CPUs that it may use."""
