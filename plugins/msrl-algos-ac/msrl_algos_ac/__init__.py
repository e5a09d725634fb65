"""Policy-gradient and actor-critic algorithms for msrl."""
