"""Runs a trainer on the parts that `MSRL` builds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msrl_core.core.msrl import MSRL
from msrl_core.deployment import Deployment
from msrl_core.utils.callback import Callback, CallbackManager, CheckpointCallback


class Session:
    """Trains or evaluates the algorithm in `alg_config`. `params` and `callbacks` are defaults for `run`."""

    def __init__(
        self,
        alg_config: Mapping[str, Any],
        deploy_config: Mapping[str, Any] | Deployment | None = None,
        params: Mapping[str, Any] | None = None,
        callbacks: Iterable[Callback] | None = None,
    ) -> None:
        self._home = Path.cwd()  # an environment may change the working directory
        self.msrl = MSRL(alg_config, deploy_config)
        self.params, self.callbacks = params, callbacks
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
            duration: Has no effect. MindSpore RL's distributed training needed the steps in an episode.
            params: Given to the Trainer. Training resumes from its `ckpt_path`, unless that is where a
                `CheckpointCallback` has yet to save. They override those of the config and the constructor.
            callbacks: Hooks into training, instead of the constructor's.
            steps: The budget in steps, instead of `episode`.
        """
        try:
            params = {**(self._section.get("params") or {}), **(self.params or {}), **(params or {})}
            trainer = self.msrl.build_trainer(class_type or self._section.get("type"), params)
            path = params.get("ckpt_path")
            path = self._home / path if path and self._home != Path.cwd() else path
            if not is_train:
                trainer.load_and_eval(path)
            else:
                hooks = CallbackManager(self.callbacks if callbacks is None else callbacks).callbacks
                budget = {} if steps is None else {"steps": steps}  # A Trainer's own `train` need not take it.
                trainer.train(episode or None, hooks, _resume_from(path, hooks), **budget)
        finally:
            self.msrl.close()


def _resume_from(ckpt_path: Any, callbacks: Iterable[Callback]) -> Any:
    """Return `ckpt_path`, or None on a first run, when it is the empty folder of a `CheckpointCallback`."""
    savers = [each for each in callbacks if isinstance(each, CheckpointCallback)]
    if not ckpt_path or any(saver.awaits(ckpt_path) for saver in savers):
        return None
    return ckpt_path
