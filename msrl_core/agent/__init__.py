"""The base classes of a training loop: Actor, Learner, Agent and Trainer."""

from msrl_core.agent.evaluation import Evaluation
from msrl_core.agent.metrics import is_flag
from msrl_core.agent.roles import COLLECT, EVAL, INIT, Actor, Agent, Learner
from msrl_core.agent.trained import TrainedAgent
from msrl_core.agent.trainer import Trainer

__all__ = ["COLLECT", "EVAL", "INIT", "Actor", "Agent", "Evaluation", "Learner", "TrainedAgent", "Trainer", "is_flag"]
