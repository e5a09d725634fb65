"""Time and memory at the usual size, and at ten times that size."""
