"""For users of Stable-Baselines3: hints for its names, and a reader of RL Zoo files. It imports neither."""
