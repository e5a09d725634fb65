"""Fitted Q evaluation: Le et al. 2019, arXiv:1903.08738."""

from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.updates import Follow
from msrl_algos_offline.estimation.features import ActionFeatures
from msrl_algos_offline.estimation.fitting import Regressor
from msrl_algos_offline.estimation.returns import Returns
from msrl_core.arrays import Array
from msrl_core.engine import Engine
from msrl_data import Dataset

_WIDTH, _TAU = 64, 0.1


def fitted_values(data: Dataset, returns: Returns, actions: Array, updates: int, engine: Engine, seed: int) -> Array:
    """Return `[2, N]`, in the form of `returns`: the value of taking `actions` throughout, and that of the logged ones.

    One network fits both, so the second's error against the logs' real returns shows how far to trust the first.
    """
    features = ActionFeatures(data)
    own, logged = (np.c_[features(each), returns.time_left].astype(np.float32) for each in (actions, data.actions))
    reward, discount, low, high = (
        each.astype(np.float32)[:, None] for each in (returns.reward, returns.discount, returns.low, returns.high)
    )
    model = Regressor(data, own.shape[1], 2, _WIDTH, engine, seed)
    loss = BellmanLoss(model)
    follow = engine.bind(Follow([loss.target], [model.network], _TAU)).run
    now, then = (data.observations, logged, reward, discount), (data.observations, own, logged, low, high)
    model.fit(loss, now, then, returns.rows, updates, follow)
    return np.stack([model.at(data.rows(), data.observations, each, 2)[:, i] for i, each in enumerate((own, logged))])


class BellmanLoss(nn.Cell):
    """The squared TD errors of two outputs, which bootstrap from the policy's action and from the logged one."""

    def __init__(self, model: Regressor) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.target = model, model.target_of(model.network)

    def construct(
        self,
        observation: Any,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Any,
        next_own: Tensor,
        next_logged: Tensor,
        low: Tensor,
        high: Tensor,
    ) -> tuple[Tensor, Tensor]:
        following = self.model.prepare(next_observation)
        later = ops.concat((self.target(following, next_own)[:, :1], self.target(following, next_logged)[:, 1:]), 1)
        target = reward + discount * ops.minimum(ops.maximum(later, low), high)
        values = self.model(observation, action)
        return ops.square(values - ops.stop_gradient(target)).mean(), values.mean()
