"""What plugins cost: a third party's algorithm beside the built-in one, and listing every name."""
