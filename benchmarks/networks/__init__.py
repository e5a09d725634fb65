"""Networks as users write them, on the tape and in PyTorch and JAX."""
