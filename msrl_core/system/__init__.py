"""What concerns the whole process: the memory that it may use."""
