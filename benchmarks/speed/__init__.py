"""Times msrl beside its peers: `python -m benchmarks.speed --help`."""
