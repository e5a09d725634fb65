"""Reads, checks and records data sets of logged episodes."""

from msrl_data.config import DataConfig
from msrl_data.dataset import Dataset
from msrl_data.reading import read_data
from msrl_data.steps import Steps

__all__ = ["DataConfig", "Dataset", "Steps", "read_data"]
