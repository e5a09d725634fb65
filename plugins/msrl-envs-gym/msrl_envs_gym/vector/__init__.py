"""Gymnasium's vector environments as msrl batches."""
