"""Each module runs in a fresh process. One that solves CartPole-v1 takes a seed, and prints the steps it took."""
