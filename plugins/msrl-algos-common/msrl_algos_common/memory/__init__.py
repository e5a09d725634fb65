"""Recurrent memory: its Cells, and learning through time."""
