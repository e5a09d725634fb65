"""The sizes of the network of Mnih et al. 2015, which every contestant puts images through."""

CONVOLUTIONS = (32, 8, 4), (64, 4, 2), (64, 3, 1)
"""Filters, size and stride."""
IMAGE_FEATURES = 512
