"""The callbacks of MindSpore RL. Each acts after every `rate`-th episode; a rate of 0 switches it off."""

import math
import os
import time
from pathlib import Path

import numpy as np

from msrl_core.arrays import as_mean
from msrl_core.state import Checkpoints, State
from msrl_core.utils.callback.base import Callback, CallbackParam


class _Periodic(Callback):
    def __init__(self, rate: int) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int) or rate < 0:
            raise ValueError(f"{type(self).__name__} cannot have a rate of {rate!r}. Give a whole number, 0 or more.")
        self.rate = rate

    def episode_end(self, params: CallbackParam) -> None:
        if self.rate and (params.cur_episode + 1) % self.rate == 0:
            self._act(params, params.cur_episode + 1)

    def _act(self, params: CallbackParam, episode: int) -> None:
        raise NotImplementedError


class LossCallback(_Periodic):
    """Prints the mean loss and the mean return, and refuses a loss that is not finite."""

    def __init__(self, print_rate: int = 1) -> None:
        super().__init__(print_rate)

    def _act(self, params: CallbackParam, episode: int) -> None:
        loss = None if params.loss is None else as_mean(params.loss)
        if loss is not None and not math.isfinite(loss):
            raise ValueError(f"The loss is {loss} in episode {episode}. Check the code that computes it.")
        shown = "none yet" if loss is None else f"{loss:.3f}"
        print(f"Episode {episode}: loss {shown}, return {as_mean(params.total_rewards):.3f}", flush=True)


class TimeCallback(_Periodic):
    """Prints the time that an episode and a step took, averaged since it last printed."""

    def __init__(self, print_rate: int = 1, fixed_steps_in_episode: int | None = None) -> None:
        super().__init__(print_rate)
        self.fixed_steps_in_episode = fixed_steps_in_episode

    def begin(self, params: CallbackParam) -> None:
        self._since, self._episodes, self._steps = time.perf_counter(), 0, 0

    def episode_end(self, params: CallbackParam) -> None:
        self._episodes += 1
        self._steps += self.fixed_steps_in_episode or int(as_mean(params.steps))
        super().episode_end(params)

    def _act(self, params: CallbackParam, episode: int) -> None:
        elapsed = 1000 * (time.perf_counter() - self._since)
        print(
            f"Episode {episode}: {self._steps / self._episodes:.0f} steps, "
            f"{elapsed / self._episodes:.3f} ms an episode, {elapsed / max(self._steps, 1):.3f} ms a step",
            flush=True,
        )
        self.begin(params)


class EvaluateCallback(_Periodic):
    """Calls the trainer's `evaluate` and prints the result, which it also keeps in `scores`."""

    def __init__(self, eval_rate: int = 0) -> None:
        super().__init__(eval_rate)
        self.scores: list[float] = []

    def begin(self, params: CallbackParam) -> None:
        params.eval_rate = self.rate

    def save_state(self) -> State:
        return {"scores": np.array(self.scores)}

    def restore_state(self, state: State) -> None:
        self.scores[:] = state["scores"].tolist()

    def _act(self, params: CallbackParam, episode: int) -> None:
        self.scores.append(as_mean(params.evaluate()))
        print(f"Episode {episode}: evaluation return {self.scores[-1]:.3f}", flush=True)


class CheckpointCallback(_Periodic):
    """Saves checkpoints in `directory`, periodically and when training ends, and keeps the newest `max_ckpt_nums`."""

    def __init__(
        self, save_per_episode: int = 0, directory: str | os.PathLike[str] | None = None, max_ckpt_nums: int = 5
    ) -> None:
        super().__init__(save_per_episode)
        if max_ckpt_nums < 1:
            raise ValueError(f"max_ckpt_nums cannot be {max_ckpt_nums}. Keep at least one checkpoint.")
        self._checkpoints = Checkpoints(Path(directory or "checkpoints"))
        self._keep = max_ckpt_nums
        self._due = False

    def awaits(self, path: str | os.PathLike[str]) -> bool:
        """Return whether `path` is this callback's directory, and has no checkpoint yet."""
        folder = self._checkpoints.folder
        return Path(path).resolve() == folder.resolve() and not any(folder.glob("[!.]*"))

    def begin(self, params: CallbackParam) -> None:
        saved = self._checkpoints.all("step")
        if self.rate:
            params.trainer.msrl.tracker.training_parts(params.trainer)  # fails now if nothing can be saved
        if self.rate and saved and saved[-1].manifest["steps"] > params.total_steps:
            raise ValueError(
                f"{self._checkpoints.folder} holds checkpoints of other training. "
                "Choose another directory, or go on from them by passing it as ckpt_path."
            )

    def iteration_begin(self, params: CallbackParam) -> None:
        if self._due:
            self.end(params)

    def end(self, params: CallbackParam) -> None:
        self._due = False
        if self.rate:
            params.trainer.save(self._checkpoints, self._keep)

    def _act(self, params: CallbackParam, episode: int) -> None:
        self._due = True
