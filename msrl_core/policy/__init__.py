"""Ready-made policies. Importing this package imports MindSpore."""

from msrl_core.policy.base import Policy
from msrl_core.policy.discrete import EpsilonGreedyPolicy, GreedyPolicy, RandomPolicy

__all__ = ["EpsilonGreedyPolicy", "GreedyPolicy", "Policy", "RandomPolicy"]
