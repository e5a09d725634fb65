"""Runs MindSpore Cells on a CPU as a tape of precompiled kernels."""
