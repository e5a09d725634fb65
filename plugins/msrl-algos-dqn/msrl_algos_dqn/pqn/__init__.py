"""PQN: Q-learning in many copies at once, without replay or a target network."""
