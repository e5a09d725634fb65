"""Callbacks that log runs to MLflow and to Weights & Biases. Each imports its library when training begins."""

from msrl_trackers.base import Tracker
from msrl_trackers.mlflow_tracker import MLflow
from msrl_trackers.wandb_tracker import WandB

__all__ = ["MLflow", "Tracker", "WandB"]
