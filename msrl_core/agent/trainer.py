"""The one training loop."""

import collections
import functools
import math
import os
import traceback
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msrl_core import state
from msrl_core.agent.evaluation import Evaluation, Evaluator
from msrl_core.agent.metrics import Metrics
from msrl_core.agent.roles import COLLECT, EVAL, INIT
from msrl_core.arrays import as_array, as_mean
from msrl_core.checkpoint import Checkpoint, find_checkpoint, non_finite
from msrl_core.config.run import EvalSettings
from msrl_core.environment.build import batched
from msrl_core.errors import InputError, TrainingError
from msrl_core.failures import explain_failures
from msrl_core.notices import log
from msrl_core.process import mindspore_settings
from msrl_core.progress import Episode
from msrl_core.signals import StopWithoutSaving, graceful_stop
from msrl_core.state import State, Stateful
from msrl_core.tracking.tracker import KEY as TRACKED
from msrl_core.utils.callback import Callback, CallbackManager, CallbackParam, TimeCallback

if TYPE_CHECKING:
    from msrl_core.core import MSRL

__all__ = ["COLLECT", "EVAL", "INIT", "Trainer"]


class Trainer(Stateful):
    """Owns the budget, callbacks, signals and checkpoints. A subclass supplies one episode or one iteration."""

    def __init__(self, msrl: "MSRL", params: Mapping[str, Any] | None = None) -> None:
        self.msrl = msrl
        self._told = CallbackParam(loss=None, others=None, directory=None, eval_settings=EvalSettings())

    def train_one_episode(self) -> tuple[Any, ...]:
        """Play and learn from one episode. Return `(loss, total reward, steps)`, and optionally anything else."""
        raise NotImplementedError

    def train_one_iteration(self) -> Mapping[str, float]:
        """Do some of the work, by default one episode, and return the metrics to log.

        An override counts its steps and episodes in `msrl.progress`, as a `Monitor` does, and returns by the time
        `progress.steps` reaches `progress.until`.
        """
        result = self.train_one_episode()
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise TrainingError(
                "train_one_episode must return (loss, rewards, steps) or (loss, rewards, steps, others)."
            )
        loss, rewards, steps, self._told.others = (*result, None)[:4]
        progress, length = self.msrl.progress, int(as_array(steps).item())
        progress.steps += length
        progress.finish(Episode(progress.steps, as_mean(rewards), length, {}))
        return {} if loss is None else {"loss": as_mean(loss)}

    def evaluate(self) -> Any:
        """Return the mean return of the current policy, over the run's `eval.episodes` episodes or else 10."""
        return self._play().mean_return

    def eval_scores(self) -> tuple[dict[str, float], Evaluation | None]:
        """Return the figures that rank the current policy: `mean_return`, as `evaluate` gives it, and `info` means.

        The episodes behind them come second, or None if a subclass's own `evaluate` gives all that `eval.metric` needs.
        """
        own = {"mean_return": as_mean(self.evaluate())} if has_own_evaluate(type(self)) else {}
        if self._told.eval_settings.metric in own:
            return own, None
        played = self._play()
        return {"mean_return": played.mean_return, **played.info, **own}, played

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        """Plays the current policy in the evaluation environment."""
        msrl = self.msrl
        if msrl.eval_environment is None:
            raise InputError("There is no evaluation environment. Set eval.every above 0.")
        return Evaluator(msrl.trained_agent(), batched(msrl.eval_environment), msrl.seed("evaluation"), msrl.info_keys)

    def trainable_variables(self) -> Mapping[str, Any]:
        """Name what `load_and_eval` restores: by default every Cell and array of `policy_and_network`."""
        return self.msrl.policy_parts()

    def policy_state(self) -> State:
        """Return the part of a checkpoint that acting needs: `policy_and_network` and the `trainable_variables`."""
        return state.save(self._policy_parts())

    def snapshot(self) -> dict[str, State]:
        """Return all that a checkpoint holds: the policy, and the rest of training."""
        return {"policy": self.policy_state(), "training": state.save(self._training_parts())}

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go back to the moment of `checkpoint`."""
        state.restore(self._policy_parts(), checkpoint.read("policy"))
        training = checkpoint.read("training")
        state.restore(self._training_parts(), training)
        self._told.tracked = {name: array for name, array in training.items() if name.startswith(TRACKED)}

    def load_and_eval(self, ckpt_path: str | os.PathLike[str] | None = None) -> float:
        """Load the policy from a checkpoint, or the last in a folder, then print and return its score."""
        if ckpt_path is None:
            raise TrainingError("There is nothing to evaluate without a checkpoint. Give its path as ckpt_path.")
        saved, networks = find_checkpoint(ckpt_path).read("policy"), self.msrl.policy_parts()
        state.restore(networks, state.save(networks) | saved)  # `trainable_variables` may leave out their statistics
        state.restore(self.trainable_variables(), saved)
        with explain_failures(), mindspore_settings():
            score = as_mean(self.evaluate())
        print(f"Mean return of {ckpt_path}: {score:.3f}")
        return score

    def train(
        self,
        episodes: int | None = None,
        callbacks: Callback | Iterable[Callback] | None = None,
        ckpt_path: str | os.PathLike[str] | None = None,
        *,
        steps: int | None = None,
    ) -> None:
        """Train until there have been `episodes` episodes or `steps` steps in all, going on from `ckpt_path` if given.

        Ctrl-C or SIGTERM ends training in good order, so that callbacks save, and then raises `KeyboardInterrupt`.
        A second one raises it at once. The failure of a callback, or of an environment, also lets them save.
        """
        if bool(episodes) == bool(steps) or (episodes or steps or 0) < 0:
            raise InputError("Training needs one budget. Give a positive number of either episodes or steps.")
        progress, params = self.msrl.progress, self._told
        params.unbounded = set(non_finite(self.policy_state()))  # such as a mask of -inf, which is no divergence
        self.msrl.track("trainer", self, named=True)
        if ckpt_path is not None:
            self.restore(find_checkpoint(ckpt_path))
        progress.set_budget(steps, episodes)
        hooks = CallbackManager(callbacks)
        hooks.callbacks.sort(key=lambda callback: not isinstance(callback, TimeCallback))
        metrics = Metrics(progress, hooks, params)
        params.update(
            trainer=self,
            progress=progress,
            vars=self.trainable_variables(),
            evaluate=self.evaluate,
            record=metrics.record,
            stop=progress.stop,
            episodes_num=episodes,
            cur_episode=progress.episodes,
            total_steps=progress.steps,
            updates=progress.updates,
            resumed=progress.steps > 0,
            interrupted=False,
        )
        with explain_failures(), mindspore_settings(), graceful_stop(self._interrupt), hooks:
            hooks.begin(params)
            self._track(hooks.callbacks)
            self._loop(hooks, metrics)
            hooks.end(params)
        if params.interrupted:
            raise KeyboardInterrupt

    def _track(self, callbacks: Iterable[Callback]) -> None:
        """Save from now on what changes in `callbacks`, and restore that. It follows `begin`, which resets them."""
        seen = collections.Counter[str]()
        for callback in callbacks:
            name = type(callback).__name__
            self.msrl.track(f"callbacks.{name}{seen[name]}", callback)
            seen[name] += 1
        if saved := self._told.pop("tracked", None):
            self.msrl.restore_tracked(saved, "callbacks")

    def _loop(self, hooks: CallbackManager, metrics: Metrics) -> None:
        progress, params = self.msrl.progress, self._told
        between_episodes = between_iterations = True
        try:
            while progress.begin_iteration():
                hooks.iteration_begin(params)
                if progress.stopped:
                    break
                if between_episodes:
                    params.cur_episode = progress.episodes
                    hooks.episode_begin(params)
                between_iterations = False
                self._take_in(self.train_one_iteration(), metrics)
                between_iterations = True
                between_episodes = self._report_episodes(hooks, metrics)
                hooks.iteration_end(params)
                metrics.flush_if_due()
            metrics.flush()
        except StopWithoutSaving:
            raise
        except BaseException as error:
            if between_iterations or _environment_failed(self.msrl, error):
                self._end_after(error, hooks, metrics)
            raise

    def _end_after(self, error: BaseException, hooks: CallbackManager, metrics: Metrics) -> None:
        """Let callbacks save after a failure. What fails on the way must neither stop that nor hide `error`."""
        params = self._told
        params.interrupted = True
        self._take_in({}, metrics)
        for call in (lambda: self._report_episodes(hooks, metrics), metrics.flush, lambda: hooks.end(params)):
            try:
                call()
            except (Exception, SystemExit) as later:
                if not {type(error), type(later)} <= {OSError, TrainingError} and repr(later) != repr(error):
                    log.warning("While stopping: %s", later)

    def _take_in(self, results: Mapping[str, float], metrics: Metrics) -> None:
        progress = self.msrl.progress
        for name, value in results.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"{name} is {value} at step {progress.steps:,}, so training has stopped. "
                    "Lower the learning rate, or scale the rewards and observations."
                )
        metrics.record(results)
        self._told.update(total_steps=progress.steps, updates=progress.updates)
        self._told.loss = results.get("loss", self._told.loss)

    def _report_episodes(self, hooks: CallbackManager, metrics: Metrics) -> bool:
        progress, params = self.msrl.progress, self._told
        finished, progress.finished = progress.finished, []
        if not finished:
            return False
        metrics.record_episodes(finished, self.msrl.info_keys)
        params.episodes = finished
        hooks.episodes_end(params)
        first = 0 if hooks.follows_episodes() else len(finished) - 1  # the last stays in `params` for the other hooks
        for index, episode in enumerate(finished[first:], first):
            params.cur_episode = progress.episodes - len(finished) + index
            if index > first:
                hooks.episode_begin(params)
            params.update(episode=episode, total_rewards=episode.total_reward, steps=episode.length, info=episode.info)
            hooks.episode_end(params)
        return True

    def _play(self) -> Evaluation:
        return self.evaluator(self._told.eval_settings.episodes, self._told.eval_settings.max_steps)

    def _policy_parts(self) -> dict[str, Any]:
        return {**self.msrl.policy_parts(), **self.trainable_variables()}

    def _training_parts(self) -> dict[str, Any]:
        return self.msrl.training_parts(trainer=self)

    def _interrupt(self) -> None:
        self._told.interrupted = True
        self.msrl.progress.stop()


def _environment_failed(msrl: "MSRL", error: BaseException) -> bool:
    """Return whether `error` came from an environment, which leaves all other state fit to be saved.

    A batch says so itself. A single environment, which a Trainer resets for each episode, is found in the traceback.
    """
    collecting = msrl.collect_environment
    envs = [*(collecting if isinstance(collecting, list) else [collecting]), msrl.eval_environment]
    callers = {id(frame.f_locals.get("self", error)) for frame, _ in traceback.walk_tb(error.__traceback__)}
    return any(getattr(env, "failed", False) or id(env) in callers for env in envs)


def has_own_evaluate(trainer: type) -> bool:
    """Return whether a Trainer's class scores its policy in a way of its own."""
    return getattr(trainer, "evaluate", Trainer.evaluate) is not Trainer.evaluate
