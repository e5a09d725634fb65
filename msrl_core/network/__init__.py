"""Ready-made networks. Importing this package imports MindSpore."""

from msrl_core.network.dense import FullyConnectedLayers, FullyConnectedNet
from msrl_core.network.gru import GruNet

__all__ = ["FullyConnectedLayers", "FullyConnectedNet", "GruNet"]
