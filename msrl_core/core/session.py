"""Runs a trainer on the parts that `MSRL` builds."""

from collections.abc import Iterable, Mapping
from typing import Any

from msrl_core.agent.trainer import Trainer
from msrl_core.core.msrl import MSRL
from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError
from msrl_core.utils.callback import Callback


class Session:
    """One use of an `algorithm_config`, to train or to evaluate."""

    def __init__(self, alg_config: Mapping[str, Any], deploy_config: Mapping[str, Any] | None = None) -> None:
        self.msrl = MSRL(alg_config, deploy_config)
        self._section = alg_config.get("trainer") or {}

    def run(
        self,
        class_type: Any = None,
        is_train: bool = True,
        episode: int = 0,
        duration: int = 0,
        params: Mapping[str, Any] | None = None,
        callbacks: Iterable[Callback] | None = None,
        *,
        steps: int | None = None,
    ) -> None:
        """Train or evaluate, then close the environments.

        Args:
            class_type: The Trainer's class or registered name. By default the config's `trainer`.
            is_train: Whether to train, or to evaluate the checkpoint at `params["ckpt_path"]`.
            episode: The budget in episodes.
            duration: The steps in an episode, which only distributed training reads.
            params: Given to the Trainer. Training goes on from its `ckpt_path`, if it has one.
            callbacks: Hooks into training.
            steps: The budget in steps, instead of `episode`.
        """
        try:
            params = {**(self._section.get("params") or {}), **(params or {})}
            trainer = self._build_trainer(class_type or self._section.get("type"), params)
            if not is_train:
                trainer.load_and_eval(params.get("ckpt_path"))
            else:
                trainer.train(episode or None, callbacks, params.get("ckpt_path"), steps=steps)
        finally:
            self.msrl.close()

    def _build_trainer(self, class_type: Any, params: Mapping[str, Any]) -> Trainer:
        if class_type is None:
            raise InputError("There is no trainer. Pass its class as class_type, or add a `trainer` section.")
        cls = installed_registry().find("trainer", class_type).load()
        return cls(self.msrl, params) if params else cls(self.msrl)
