"""A run: training from a short config into a directory, and using what it left."""
