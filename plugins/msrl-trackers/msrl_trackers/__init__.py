"""Callbacks that log runs to MLflow and to Weights & Biases. Each imports its library when training begins."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_trackers.base import Tracker
    from msrl_trackers.mlflow_tracker import MLflow
    from msrl_trackers.wandb_tracker import WandB

__all__ = ["MLflow", "Tracker", "WandB"]
__getattr__ = lazy_exports(__name__, MLflow="mlflow_tracker", Tracker="base", WandB="wandb_tracker")
