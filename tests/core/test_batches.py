import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.environment import DictSpace, Environment, MultiEnvironmentWrapper, Space, Step, TupleSpace, copy_seed
from msrl_core.testing import EnvironmentSuite


class Counter(Environment):
    """Adds up its actions, reusing one array and one info. It ends at a total of 5 or after 3 steps."""

    observation_space = Space(2, np.float32)
    action_space = Space((), np.int32, 0, 4)

    def __init__(self, **changes):
        self.state, self.info = np.zeros(2, np.float32), {}
        vars(self).update(changes)

    def reset(self):
        self.state[:] = 0
        self.info.clear()
        return self.state

    def step(self, action):
        self.state += [action, 1]
        self.info["state"] = self.state
        terminated, truncated = self.state >= [5, 3]
        return Step(self.state, action / 2, terminated or truncated, truncated, self.info, terminated)


class Team(Environment):
    """Two agents with two choices each, a nested observation, a mask and a global state."""

    observation_space = DictSpace(
        {"view": Space(3, np.float32, 0, 1, 2), "rest": TupleSpace([Space((), np.int32, 0, 5, 2)])}
    )
    action_space = Space(2, np.int32, 1, [3, 4], 2)
    reward_space = Space((), np.float32, batch_shape=2)
    mask_space = Space(5, np.bool_, batch_shape=2)
    global_state_space = Space(1, np.float32)
    restorable = True

    def __init__(self, params, env_id=0):
        self.env_id, self.time, self.random = env_id, np.array(0), None
        self.seed(params["seed"])

    def seed(self, seed):
        self.random = np.random.default_rng(copy_seed(seed, self.env_id))

    def observe(self):
        return {"view": self.random.random((2, 3)), "rest": ([self.time] * 2,)}

    def reset(self):
        self.time[...] = 0
        return self.observe()

    def step(self, action):
        assert self.action_mask()[[[0], [1]], action - 1 + [0, 2]].all()
        self.time += 1
        return self.observe(), action.sum(1), self.time == 4

    def action_mask(self):
        return np.array([[1, 0, 1, 1, 0], [0, 1, 0, 0, 1]] if self.time < 4 else [[0, 0, 0, 1, 0], [0] * 5])

    def global_state(self):
        return [self.time]

    def state_parts(self):
        return {"time": self.time, "random": self.random}


class TestTeam(EnvironmentSuite):
    steps = 30

    @pytest.fixture
    def environment(self):
        return Team, {}


def started(*members):
    env = MultiEnvironmentWrapper(members)
    env.reset()
    return env


def test_the_final_state_and_info_outlive_an_environment_that_reuses_them():
    env = started(Counter(), Counter())
    env.step([3, 1])
    step = env.step([2, 1])
    assert step.state.tolist() == [[0, 0], [2, 2]]
    assert step.final_state[0].tolist() == step.info[0]["state"].tolist() == [5, 2]
    assert [part.tolist() for part in step] == [[[0, 0], [2, 2]], [1, 0.5], [True, False]]


def test_a_time_limit_truncates_unless_the_task_ends_on_the_same_step():
    env = started(Counter(), Counter())
    for _ in range(3):
        step = env.step([1, 2])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([False, True], [True, False])
    assert step.final_state.tolist() == [[3, 3], [6, 3]]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=20))
def test_a_batch_gives_the_transitions_of_single_environments(actions):
    env, singles = started(Counter(), Counter()), [Counter(), Counter()]
    for pair in actions:
        step = env.step(pair)
        for i, single in enumerate(singles):
            expected = single.step(pair[i])
            assert (step.reward[i], step.done[i]) == (expected.reward, expected.done)
            np.testing.assert_equal((step.final_state if expected.done else step.state)[i], expected.state)
            if expected.done:
                np.testing.assert_equal(step.state[i], single.reset())


def test_a_team_ends_with_its_own_mask_and_global_state():
    env = started(Team({"seed": 0}))
    for _ in range(4):
        step = env.step([[[1, 2], [2, 3]]])
    assert step.reward.tolist() == [[3, 5]]
    assert (step.final_global_state.item(), step.global_state.item()) == (4, 0)
    assert step.mask.tolist() == [[[1, 0, 1, 1, 0], [0, 1, 0, 0, 1]]]
    assert step.final_mask.tolist() == [[[1, 1, 0, 1, 0], [1] * 5]]  # a choice with nothing legal is left open


def test_an_empty_mask_within_an_episode_is_refused():
    members = [Counter(mask_space=Space(4, np.bool_)) for _ in range(2)]
    for member in members:
        member.action_mask = lambda member=member: np.full(4, member.state[0] < 2)
    with pytest.raises(InputError, match="copy 1 leaves no legal action"):
        started(*members).step([1, 2])


def test_members_own_the_actions_that_they_are_given():
    kept = []

    def keep(action):
        kept.append(action)
        action += 10
        return np.zeros(2), 0, False

    env = started(Counter(action_space=Space(1, np.float32), step=keep))
    env.step([[1]])
    env.step([[2]])
    assert (np.ravel(kept).tolist(), env.action.item()) == ([11, 12], 2)


def test_tensors_and_values_of_shape_one_are_accepted():
    from mindspore import Tensor

    outcome = Tensor([1.0, 2.0]), Tensor([3.0]), Tensor([True])
    env = started(Counter(step=lambda _: outcome, reward_space=Space(1, np.float32)))
    step = env.step(Tensor([[1]]))
    assert (step.final_state.tolist(), step.reward.tolist(), step.terminated.tolist()) == ([[1, 2]], [3], [True])


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ((np.zeros(1), 0, False), r"observation has shape \(1,\), but \(2,\)"),
        ((0.0, 0, False), r"observation has shape \(\)"),
        ((np.zeros((1, 2)), 0, True), r"observation has shape \(1, 2\)"),
        (((np.zeros(2), {}), 0, False), "must be numbers"),
        ((np.zeros(2), None, False), "reward is None"),
        ((np.zeros(2), [1, 2], False), "reward has shape"),
        ((np.zeros(2), 0, None), "flag is None"),
        ((np.zeros(2), 0, False, False, {}), r"Return \(state, reward, done\)"),
    ],
)
def test_a_malformed_step_is_refused(outcome, message):
    with pytest.raises(InputError, match=message):
        started(Counter(step=lambda _: outcome)).step([0])


def test_a_missing_part_is_named():
    with pytest.raises(InputError, match=r"observation\['a'\] has no part 'b'"):
        started(Counter(observation_space=DictSpace({"a": DictSpace({"b": Space((), int)})}), reset=lambda: {"a": {}}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "at least one"),
        ([Counter()] * 2, "listed twice"),
        ([object()], "not a single Environment"),
        ([Environment()], "observation_space"),
        ([Counter(), Counter(action_space=Space((), np.int32, 0, 2))], "same spaces"),
        ([Counter(action_space=Space((), np.int64, 0, 2))], "with np.int32"),
        ([Counter(mask_space=Space(3, np.bool_))], r"shape \(4,\)"),
        ([Counter(mask_space=Space(1, np.bool_), action_space=Space(1, np.float32))], "discrete actions"),
    ],
)
def test_members_that_cannot_form_a_batch_are_refused(members, message):
    with pytest.raises(InputError, match=message):
        MultiEnvironmentWrapper(members)


def test_a_batch_saves_nothing_unless_every_member_is_restorable():
    env = started(Counter(restorable=True), Counter())
    assert (env.restorable, env.save_state()) == (False, {})


def test_every_member_is_closed_even_if_one_fails():
    closed = []
    env = started(
        Counter(close=lambda: closed.append(0)), Counter(close=lambda: 1 / 0), Counter(close=lambda: closed.append(2))
    )
    with pytest.raises(ZeroDivisionError):
        env.close()
    assert sorted(closed) == [0, 2]
