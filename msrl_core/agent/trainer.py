"""The training loop that every algorithm uses."""

import functools
import inspect
import math
import os
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from msrl_core.agent.evaluation import Evaluation
from msrl_core.agent.metrics import Metrics
from msrl_core.agent.roles import COLLECT, EVAL, INIT
from msrl_core.arrays import as_array, as_mean
from msrl_core.discovery import backend, find_backend
from msrl_core.errors import InputError, StopWithoutSaving, TrainingError, explain_failures
from msrl_core.notices import log
from msrl_core.progress import Episode
from msrl_core.state import Checkpoint, Checkpoints, State, Stateful, restore, save
from msrl_core.state.checkpoint import find_checkpoint, non_finite
from msrl_core.utils.callback import Callback, CallbackManager, CallbackParam, TimeCallback

if TYPE_CHECKING:
    from msrl_core.core import MSRL

__all__ = ["COLLECT", "EVAL", "INIT", "Trainer"]


class Trainer(Stateful):
    """Runs the training loop, with callbacks and checkpoints. A subclass implements one episode or iteration."""

    def __init__(self, msrl: "MSRL", params: Mapping[str, Any] | None = None) -> None:
        _refuse_compiled_episodes(type(self))
        self.msrl, self._saved = msrl, dict[Checkpoints, tuple[int, ...]]()
        evaluation = SimpleNamespace(episodes=10, max_steps=None, metric="mean_return")  # a run gives its `eval` table
        self._params = CallbackParam(loss=None, others=None, directory=None, eval_settings=evaluation)

    def train_one_episode(self) -> tuple[Any, ...]:
        """Play and learn from one episode. Return `(loss, total reward, steps)`, and optionally anything else."""
        raise NotImplementedError

    def train_one_iteration(self) -> Mapping[str, float]:
        """Run one iteration of training, by default one episode, and return the metrics to log.

        An override counts its steps and episodes in `msrl.progress`, as a `Monitor` does, and returns by the time
        `progress.steps` reaches `progress.until`.
        """
        result = self.train_one_episode()
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise TrainingError(
                "train_one_episode must return (loss, rewards, steps) or (loss, rewards, steps, others)."
            )
        loss, rewards, steps, self._params.others = (*result, None)[:4]
        progress, length = self.msrl.progress, int(as_array(steps).item())
        progress.steps += length
        progress.finish(Episode(progress.steps, as_mean(rewards), length, {}))
        return {} if loss is None else {"loss": as_mean(loss)}

    def evaluate(self) -> Any:
        """Return the mean return of the current policy, over the run's `eval.episodes` episodes or else 10."""
        return self.evaluator(self._params.eval_settings.episodes, self._params.eval_settings.max_steps).mean_return

    @classmethod
    def has_own_evaluate(cls) -> bool:
        """Return whether a subclass overrides `evaluate`."""
        return cls.evaluate is not Trainer.evaluate

    def eval_scores(self, summed: Sequence[str] = ()) -> tuple[dict[str, float], Evaluation | None]:
        """Evaluate the policy, and return `mean_return`, the `info` means and the sums of the `summed` keys.

        The second result is the `Evaluation`, or None if a subclass's own `evaluate` supplies `eval.metric`.
        """
        own = {"mean_return": as_mean(self.evaluate())} if self.has_own_evaluate() else {}
        if (settings := self._params.eval_settings).metric in own and not summed:
            return own, None
        played = self.evaluator(settings.episodes, settings.max_steps, summed=summed)
        return played.means | own, played

    def tolerance(self, metric: str, peak: float) -> float | None:
        """Return how far below the highest score so far a later policy may be and still count as best, or None."""
        return None if metric == "mean_return" else self.evaluator.noise.get(metric)

    @functools.cached_property
    def evaluator(self) -> Any:
        """A function that evaluates the current policy, given the number of episodes and their step limit."""
        return backend("evaluator")(self.msrl)

    def trainable_variables(self) -> Mapping[str, Any]:
        """Return what `load_and_eval` restores, by name: by default `policy_and_network`'s Cells and arrays."""
        return self.msrl.tracker.policy_parts()

    def policy_state(self) -> State:
        """Return the part of a checkpoint that acting needs: `policy_and_network` and the `trainable_variables`."""
        return save(self._policy_parts())

    def snapshot(self) -> dict[str, State]:
        """Return all that a checkpoint holds: the policy, and the rest of training."""
        return {"policy": self.policy_state(), "training": save(self.msrl.tracker.training_parts(self))}

    def save(self, checkpoints: Checkpoints, keep: int, **notes: Any) -> None:
        """Write a checkpoint. After a failure, keep an existing one of the same step, which has the environments."""
        progress, params = self.msrl.progress, self._params
        if not (params.interrupted and self._saved.get(checkpoints) == progress.counts):
            checkpoints.write("step", progress.steps, self.snapshot(), keep, params.unbounded, **notes)
            self._saved[checkpoints] = progress.counts

    def restore(self, checkpoint: Checkpoint) -> None:
        """Restore the whole state of training from `checkpoint`."""
        training = checkpoint.read("training")
        restore(self._policy_parts(), checkpoint.read("policy"))
        self.msrl.tracker.restore_training(self, training)
        self._saved[Checkpoints(checkpoint.path.parent)] = self.msrl.progress.counts

    def load_and_eval(self, ckpt_path: str | os.PathLike[str] | None = None) -> float:
        """Load the policy from a checkpoint, or the last in a folder, then print and return its score."""
        if ckpt_path is None:
            raise TrainingError("There is nothing to evaluate without a checkpoint. Give its path as ckpt_path.")
        self.msrl.tracker.training_parts(self)  # fails if no plugin can find the networks' state
        saved, networks = find_checkpoint(ckpt_path).read("policy"), self.msrl.tracker.policy_parts()
        restore(networks, save(networks) | saved)  # `trainable_variables` may leave out their statistics
        restore(self.trainable_variables(), saved)
        with explain_failures(), self.msrl.engine_context():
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
        """Train up to a total of `episodes` episodes or `steps` steps, resuming from `ckpt_path` if it is given.

        Ctrl-C or SIGTERM ends training cleanly, so that callbacks save, and then raises `KeyboardInterrupt`.
        A second one raises it at once. The failure of a callback, or of an environment, also lets them save.
        """
        if bool(episodes) == bool(steps) or (episodes or steps or 0) < 0:
            raise InputError("Training needs one budget. Give a positive number of either episodes or steps.")
        progress, params = self.msrl.progress, self._params
        params.unbounded = set(non_finite(self.policy_state()))  # such as a mask of -inf, which is no divergence
        self.msrl.tracker.add_trainer(self)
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
        stopping = entry.load()(self._interrupt) if (entry := find_backend("graceful_stop")) else nullcontext()
        with explain_failures(), self.msrl.engine_context(), stopping, hooks:
            hooks.begin(params)
            if diagnosis := self.msrl.engine and self.msrl.engine.diagnosis:
                diagnosis.attach(params.directory, progress)
            self.msrl.tracker.add_callbacks(hooks.callbacks)
            self._loop(hooks, metrics)
            hooks.end(params)
        if params.interrupted:
            raise KeyboardInterrupt

    def _loop(self, hooks: CallbackManager, metrics: Metrics) -> None:
        progress, params, deployment = self.msrl.progress, self._params, self.msrl.deployment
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
                results = deployment.run_iteration(self) if deployment else self.train_one_iteration()
                self._record_results(results, metrics)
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
        params = self._params
        params.interrupted = True
        self._record_results({}, metrics)
        for call in (lambda: self._report_episodes(hooks, metrics), metrics.flush, lambda: hooks.end(params)):
            try:
                call()
            except (Exception, SystemExit) as later:
                if not {type(error), type(later)} <= {OSError, TrainingError} and repr(later) != repr(error):
                    log.warning("While stopping: %s", later)

    def _record_results(self, results: Mapping[str, float], metrics: Metrics) -> None:
        progress = self.msrl.progress
        for name, value in results.items():
            if not math.isfinite(value):
                diagnosis = self.msrl.engine and self.msrl.engine.diagnosis
                cause = (diagnosis and diagnosis.explain()) or "Check the learning rate and the code that computes it."
                raise TrainingError(f"{name} is {value} at step {progress.steps:,}, so training has stopped. {cause}")
        metrics.record(results)
        self._params.update(total_steps=progress.steps, updates=progress.updates)
        self._params.loss = results.get("loss", self._params.loss)

    def _report_episodes(self, hooks: CallbackManager, metrics: Metrics) -> bool:
        progress, params = self.msrl.progress, self._params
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

    def _policy_parts(self) -> dict[str, Any]:
        return {**self.msrl.tracker.policy_parts(), **self.trainable_variables()}

    def _interrupt(self) -> None:
        self._params.interrupted = True
        self.msrl.progress.stop()


def _environment_failed(msrl: "MSRL", error: BaseException) -> bool:
    """Return whether `error` came from an environment, which leaves all other state fit to be saved.

    A batch says so itself. A single environment, which a Trainer resets for each episode, is found in the traceback.
    """
    collecting = msrl.collect_environment
    envs = [*(collecting if isinstance(collecting, list) else [collecting]), msrl.eval_environment]
    callers = {id(frame.f_locals.get("self", error)) for frame, _ in traceback.walk_tb(error.__traceback__)}
    return any(getattr(env, "failed", False) or id(env) in callers for env in envs)


def _refuse_compiled_episodes(cls: Any) -> None:
    """MindSpore would fail deep in its compiler, or freeze one step of the environment into the graph."""
    compiled = [
        name
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if hasattr(method, "__wrapped_by_jit__")
        and (hasattr(Trainer, name) or "msrl" in inspect.unwrap(method).__code__.co_names)
    ]
    if compiled:
        raise InputError(
            f"{cls.__name__} has @ms.jit on {', '.join(compiled)}, but environments and buffers cannot run in a graph. "
            "Remove the decorator. For speed, compile the policy and the update with params['engine'].compile(cell): "
            "docs/mindspore-rl.md shows how."
        )
