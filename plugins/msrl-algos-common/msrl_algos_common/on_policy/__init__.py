"""Learning from rollouts: their storage, their advantages, the learner and its trainer."""
