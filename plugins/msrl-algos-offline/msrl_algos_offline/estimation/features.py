"""Actions as the inputs of a network. This module does not import MindSpore."""

import numpy as np

from msrl_core.arrays import Array
from msrl_data import Dataset


class ActionFeatures:
    """Makes discrete features one-hot, and gives continuous ones in deviations of the logged ones from their mean.

    Attributes:
        sizes: The categories of each discrete feature.
    """

    def __init__(self, data: Dataset) -> None:
        categories = data.spaces.action.categories
        self.sizes = categories.sizes if categories else ()
        self._low = categories.low.reshape(-1) if categories else np.zeros(0)
        logged = self.split(data.actions)[1]
        self._mean, deviation = logged.mean(0), logged.std(0)
        self._deviation = np.where(deviation > 0, deviation, np.where(self._mean, np.abs(self._mean), 1))

    def split(self, actions: Array) -> tuple[Array, Array]:
        """Return the discrete features, counted from 0, and the continuous ones, each `[N, features]`."""
        flat, count = actions.reshape(len(actions), -1), len(self.sizes)
        return (flat[:, :count] - self._low).astype(np.int32), flat[:, count:].astype(np.float64)

    def __call__(self, actions: Array) -> Array:
        discrete, continuous = self.split(actions)
        flags = [column[:, None] == np.arange(size) for column, size in zip(discrete.T, self.sizes, strict=True)]
        return np.concatenate([*flags, (continuous - self._mean) / self._deviation], 1, dtype=np.float32)
