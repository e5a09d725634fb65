"""A step that cannot be learned from is not counted, and leaves the batch failed."""

import contextlib
import sys
import threading

import numpy as np
import pytest

from msrl_core import InputError, TrainingError
from msrl_core.environment import BatchedEnvironment, Environment, MultiEnvironmentWrapper, Space, Step
from msrl_core.environment.build import batched, build_environment
from msrl_core.progress import Progress
from msrl_core.testing.tasks import Match
from msrl_evaluation.monitor import Monitor


class Ladder(Environment):
    """Climbs from 1. Its third step returns what `params["third"]` does."""

    observation_space = Space((), np.int32, 1, 5)
    action_space = Space((), np.int32, 0, 2)

    def __init__(self, params, env_id=0):
        self.third = params["third"]

    def reset(self):
        self.rung = 1
        return self.rung

    def step(self, action):
        self.rung += 1
        return self.third() if self.rung == 4 else Step(self.rung, 1.0, False)


def after_two_steps(third, keys=(), **section):
    env, progress = batched(build_environment({"type": Ladder, "params": {"third": third}, **section})), Progress()
    monitor = Monitor(env, progress, keys)
    monitor.restart()
    monitor.advance(), monitor.advance()
    return monitor, progress


@pytest.mark.parametrize(
    ("third", "keys", "error", "message"),
    [
        (lambda: sys.exit("no licence"), (), TrainingError, r"sys.exit\('no licence'\) .*test_failures.py"),
        (lambda: Step(4, np.nan, False), (), TrainingError, "reward nan"),
        (lambda: Step(5, 1.0, False), (), TrainingError, "observation outside .*: 5"),
        (lambda: Step(0, 1.0, True, True), (), TrainingError, "observation outside .*: 0"),
        (lambda: Step(2.5, 1.0, False), (), InputError, "holds 2.5"),
        (lambda: Step(np.int64(2**32 + 2), 1.0, False), (), InputError, "holds 4294967298"),
        (lambda: Step(4, 1.0, True, info=["won"]), (), InputError, "`info` is"),
        (lambda: Step(4, 1.0, False, info={"cost": [[1], [2, 3]]}), ["cost"], InputError, "single numbers"),
    ],
)
def test_a_bad_step_fails_the_batch_and_is_not_counted(third, keys, error, message):
    monitor, progress = after_two_steps(third, keys)
    with pytest.raises(error, match=message):
        monitor.advance()
    assert (monitor.env.failed, progress.steps, progress.episodes, monitor.save_state()["lengths"]) == (True, 2, 0, 2)
    assert all(np.isfinite(array).all() for array in monitor.save_state().values())


@pytest.mark.parametrize("keys", [(), ["cost"]])
def test_an_episode_may_end_outside_its_space_with_no_info_and_a_matrix_as_reward(keys):
    monitor, progress = after_two_steps(lambda: Step(5, np.full((1, 1), 4.0), True, info=None), keys)
    monitor.advance()
    assert [(episode.total_reward, episode.info) for episode in progress.finished] == [(6, {})]


def test_a_batch_saved_after_a_failure_begins_anew():
    class Spoiling(BatchedEnvironment):
        observation_space, action_space, restorable = Space(1, np.float32), Ladder.action_space, True

        def restart(self):
            self.result.state[...] = 0

        def advance(self):
            self.result.state[...] = np.inf

    failed, resumed = (Monitor(Spoiling(1), Progress()) for _ in range(2))
    with pytest.raises(TrainingError, match="observation"):
        failed.advance()
    resumed.restore_state(failed.save_state())
    assert not resumed.env.restorable
    resumed.abandon(0)
    assert resumed.env.restorable and not resumed.env.failed


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (lambda: sys.exit("no licence"), r"(?s)worker \d.*SystemExit: no licence"),
        (lambda: threading.Event().wait(), r"worker 0 .* not answered for 1 s.* env.timeout"),
    ],
)
def test_a_worker_that_exits_or_hangs_fails_the_batch(third, message):
    class Sent(Environment):  # A local class travels by value, so the workers need not import pytest.
        observation_space, action_space = Ladder.observation_space, Ladder.action_space

        def __init__(self, params, env_id=0):
            self.step = lambda _: third()

    with contextlib.closing(build_environment({"type": Sent, "number": 2, "num_parallel": 2})) as env:
        env._members._timeout = 1  # only now, as starting may take longer
        with pytest.raises(TrainingError, match=message):
            env.step([0, 0])
        assert env.failed and env.save_state() == {}


def test_what_a_checked_step_returns_is_not_overwritten():
    env = batched(build_environment({"type": Ladder, "params": {"third": None}}))
    first, second, third = env.reset(), env.step([0]), env.step([0])
    assert (first.item(), second.state.item(), third.state.item()) == (1, 2, 3)


def test_more_processes_than_members_are_refused():
    with pytest.raises(InputError, match="num_proc is 3"):
        MultiEnvironmentWrapper([Match({}, 0), Match({}, 1)], 3)
