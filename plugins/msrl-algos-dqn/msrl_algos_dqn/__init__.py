"""Deep Q-learning for msrl."""
