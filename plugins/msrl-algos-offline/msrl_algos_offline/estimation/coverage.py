"""Finds where a policy does what the logs hardly ever do in such a state."""

from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_algos_common.distributions import Categorical
from msrl_algos_offline.estimation.features import ActionFeatures
from msrl_algos_offline.estimation.fitting import Regressor
from msrl_core.arrays import Array
from msrl_core.engine import Engine
from msrl_core.environment import Space
from msrl_data import Dataset

_BINS, _WIDTH, _UPDATES = 10, 64, 2000
_RARE = 0.1
"""A value is not covered if the logs take it less often than this share of what uniform play would."""


def uncovered_share(data: Dataset, actions: Array, engine: Engine, seed: int) -> float:
    """Return the share of steps at which some feature of `actions` is rare, by a classifier of the logged ones.

    A continuous feature's logged range is cut into bins, so that its values may have any distribution. Half a bin's
    width counts as the same value.
    """
    features = ActionFeatures(data)
    (logged, values), (own, own_values) = features.split(data.actions), features.split(actions)
    low, span = values.min(0), np.ptp(values, 0)
    width = np.where(span > 0, span / _BINS, np.maximum(0.02 * np.abs(low), 1e-30))
    logged_place, own_place = (values - low) / width, (own_values - low) / width
    sizes = np.array([*features.sizes, *[_BINS] * len(low)])

    def binned(discrete: Array, place: Array) -> Array:
        return np.concatenate([discrete, np.clip(place, 0, _BINS - 1).astype(np.int32)], 1)

    model = Regressor(data, 0, int(sizes.sum()), _WIDTH, engine, seed)
    loss = _Likelihood(model, Categorical(Space(len(sizes), np.int32, 0, sizes)))
    model.fit(loss, (data.observations, binned(logged, logged_place)), (), data.rows(), _UPDATES)
    logits, firsts = model.at(data.rows(), data.observations, None, int(sizes.sum())), sizes.cumsum() - sizes
    totals = np.logaddexp.reduceat(logits, firsts, axis=1)
    either_side = [np.take_along_axis(logits, firsts + binned(own, own_place + side), 1) for side in (-0.5, 0.5)]
    common = np.exp(np.maximum(*either_side) - totals) >= _RARE / sizes
    common[:, len(features.sizes) :] &= (own_place >= -0.5) & (own_place <= span / width + 0.5)
    same = np.concatenate([own == logged, np.abs(own_place - logged_place) <= 0.5], 1)
    return float(1 - (common | same).all(1).mean())


class _Likelihood(nn.Cell):
    def __init__(self, model: Regressor, categorical: Categorical) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.categorical = model, categorical

    def construct(self, observation: Any, bins: Tensor) -> tuple[Tensor, Tensor]:
        log_prob, entropy = self.categorical.score(self.model(observation, None), None, bins)
        return -log_prob.mean(), entropy.mean()
