"""Learning curves, plots and TensorBoard events for msrl runs."""
