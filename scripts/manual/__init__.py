"""Builds the manual as a searchable site: `python -m scripts.manual`. It does not need msrl installed."""
