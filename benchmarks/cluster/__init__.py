"""What a deployment on Ray gains and costs: `python -m benchmarks.cluster`."""
