"""Settings: declared with attrs, and built from plain data."""
