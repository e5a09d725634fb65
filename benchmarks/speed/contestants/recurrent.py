"""msrl's recurrent networks for SB3-Contrib's RecurrentPPO, whose own have an LSTM and no layer before it."""

# mypy: disable-error-code="import-not-found"

from typing import Any

from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class GRUPolicy(RecurrentActorCriticPolicy):
    """Actor and critic each have a dense layer and a GRU of `width`, and then the hidden layers."""

    def __init__(self, observations: Any, actions: Any, schedule: Any, width: int, **options: Any) -> None:
        super().__init__(
            observations,
            actions,
            schedule,
            features_extractor_class=_Dense,
            features_extractor_kwargs={"width": width, "activation": options["activation_fn"]},
            share_features_extractor=False,
            lstm_hidden_size=width,
            **options,
        )
        self.lstm_actor, self.lstm_critic = _GRU(width, width), _GRU(width, width)
        self.optimizer = self.optimizer_class(self.parameters(), lr=schedule(1), **self.optimizer_kwargs)


class _Dense(BaseFeaturesExtractor):
    def __init__(self, observations: Any, width: int, activation: Any) -> None:
        super().__init__(observations, width)
        self.layer = nn.Sequential(nn.Linear(observations.shape[0], width), activation())

    def forward(self, observations: Any) -> Any:
        return self.layer(observations)


class _GRU(nn.GRU):
    """Takes and returns an LSTM's pair of states, and leaves the second alone."""

    def forward(self, features: Any, states: Any) -> Any:
        outputs, memory = super().forward(features, states[0])
        return outputs, (memory, states[1])
