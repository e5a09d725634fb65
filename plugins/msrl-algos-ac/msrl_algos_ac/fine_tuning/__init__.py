"""Takes a policy that was learned from data into PPO or SAC, and keeps it from collapsing there."""
