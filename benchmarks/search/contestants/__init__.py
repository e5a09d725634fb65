"""Each module runs in a fresh process, in the environment of its library."""
