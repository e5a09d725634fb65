"""Storage for rollouts, in order of time."""
