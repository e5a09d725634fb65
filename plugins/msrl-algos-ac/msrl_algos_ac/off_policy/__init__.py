"""Algorithms for continuous actions that learn from replay: ddpg, td3, sac, tqc and crossq."""
