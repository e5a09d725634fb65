import subprocess
import sys
import types
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from msrl_core import InputError
from msrl_core.environment import DictSpace, MultiEnvironmentWrapper, Space, TupleSpace
from msrl_core.testing import EnvironmentSuite
from msrl_envs_gym import GymEnvironment

STACK = {"type": "gymnasium.wrappers:FrameStackObservation", "stack_size": 2}
FLATTEN = "gymnasium.wrappers.FlattenObservation"


class Echo(gymnasium.Env):
    """Observes samples of any space, and keeps the last action."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = spaces.Discrete(2) if observations is None else observations
        self.action_space = spaces.Discrete(2) if actions is None else actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        self.action = action
        return self.observation, 0, False, False, {}


class Shop(gymnasium.Env):
    """Orders 1 to 3 items while they fit on a shelf of 4. It reuses one array, and refuses illegal orders."""

    action_space = spaces.Discrete(3, start=1)

    def __init__(self, source="method"):
        self.source, self.stock = source, np.zeros(1)
        mask = {"action_mask": spaces.MultiBinary(3)} if source == "obs" else {}
        self.observation_space = spaces.Dict({"stock": spaces.Box(0, 4, (1,), np.float64), **mask})
        if source == "method":
            self.action_masks = self.legal

    def legal(self):
        return (self.stock + np.arange(1, 4) <= 4).astype(np.int8)

    def observe(self):
        mask = {"action_mask": self.legal()}
        return {"stock": self.stock, **(mask if self.source == "obs" else {})}, mask if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock[:] = 0
        return self.observe()

    def step(self, action):
        assert self.legal()[action - 1]
        self.stock += action
        self.stock -= self.np_random.integers(self.stock[0] + 1) if self.stock[0] < 4 else 0
        observation, info = self.observe()
        return observation, np.float32(action), self.stock[0] == 4, False, info

    def save_state(self):
        return {"stock": self.stock}

    def restore_state(self, state):
        self.stock = state["stock"]


def batch(name, number=1, **settings):
    env = MultiEnvironmentWrapper(GymEnvironment({"name": name, "seed": 0, **settings}, i) for i in range(number))
    env.reset()
    return env


def echo(observations=None, actions=None, **methods):
    def create():
        env = Echo(observations, actions)
        vars(env).update(methods)
        return env

    return batch(create)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_tasks", types.ModuleType("my_tasks"))
    sys.modules["my_tasks"].Shop = Shop
    monkeypatch.setitem(gymnasium.registry, "Store-v0", gymnasium.envs.registration.EnvSpec("Store-v0", Shop))


class TestContract(EnvironmentSuite):
    steps = 50

    @pytest.fixture(
        params=[
            {"name": "CartPole-v1"},
            {"name": "Pendulum-v1", "wrappers": [STACK]},
            {"name": "Blackjack-v1"},
            {"name": Shop},
            {"name": Shop, "kwargs": {"source": "obs"}},
            {"name": Shop, "kwargs": {"source": "info"}},
            {"name": Shop, "kwargs": {"source": "obs"}, "wrappers": [FLATTEN]},
        ]
    )
    def environment(self, request):
        return GymEnvironment, {"max_episode_steps": 7, **request.param}


def test_copies_play_gymnasiums_episodes_from_one_seeding():
    env = batch("gym:CartPole-v1", 2, seed=5, max_episode_steps=9)
    originals = [gymnasium.make("CartPole-v1", max_episode_steps=9) for _ in range(2)]
    np.testing.assert_equal(env.result.state, [originals[0].reset(seed=5)[0], originals[1].reset(seed=1005)[0]])
    ends = set()
    for _ in range(100):
        step = env.step([0, 1])
        for i, original in enumerate(originals):
            state, reward, terminated, truncated, _ = original.step(i)
            assert (step.reward[i], step.terminated[i], step.done[i]) == (reward, terminated, terminated or truncated)
            if step.done[i]:
                ends.add(bool(step.truncated[i]))
                np.testing.assert_equal(step.final_state[i], state)
                state, _ = original.reset()
            np.testing.assert_equal(step.state[i], state)
    assert ends == {False, True}


def test_an_autoreset_wrapper_changes_no_transition():
    plain, wrapped = batch("CartPole-v1"), batch("CartPole-v1", wrappers=[wrappers.Autoreset])
    for _ in range(40):
        np.testing.assert_equal(tuple(wrapped.step([1])), tuple(plain.step([1])))


@pytest.mark.usefixtures("module")
@pytest.mark.parametrize(
    "name", ["Store-v0", "gym:store-V0", "gym:my_tasks:Store-v0", "my_tasks:Shop", "gym:my_tasks:Shop", Shop]
)
def test_every_form_of_name_builds_the_environment(name):
    assert GymEnvironment({"name": name, "kwargs": {"source": "info"}}).env.unwrapped.source == "info"


def test_an_old_version_is_built_without_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert batch("CartPole-v0").config["episode_limit"] == 200


def test_the_time_limit_can_be_raised_and_is_none_if_absent():
    assert batch("CartPole-v1", max_episode_steps=900).config["episode_limit"] == 900
    assert batch(Shop).config["episode_limit"] is None


@pytest.mark.usefixtures("module")
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "needs a `name`"),
        ({"name": "gym:CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"name": "gym:CartPole"}, "Did you mean 'CartPole-v"),
        ({"name": "gym:"}, "msrl list"),
        ({"name": "gym:my_task:Store-v0"}, "Cannot import .* 'my_task'"),
        ({"name": "my_tasks:Shops"}, "Did you mean 'Shop'"),
        ({"name": 3}, "not a name, a class or a function"),
        ({"name": dict}, "instance of gymnasium.Env"),
        ({"name": gymnasium.Env}, "Set `observation_space`"),
        ({"name": Shop()}, "Give the class"),
        ({"name": lambda: gymnasium.make_vec("CartPole-v1", 2)}, "Build it with GymVectorEnvironment"),
        ({"name": Shop, "kwarg": {}}, "Did you mean 'kwargs'"),
        ({"name": Shop, "kwargs": {"size": 1}}, "'size'.* env.kwargs"),
        ({"name": "CartPole-v1", "kwargs": {"size": 1}}, "'size'.* env.kwargs"),
        ({"name": Shop, "wrappers": FLATTEN}, "must be a list"),
        ({"name": Shop, "kwargs": 5}, "must be a table"),
        ({"name": Shop, "max_episode_steps": "many"}, "must be a whole number"),
        ({"name": Shop, "wrappers": [{"stack_size": 2}]}, "`type`"),
        ({"name": Shop, "wrappers": ["gymnasium.wrappers:Nothing"]}, "Cannot import the wrapper"),
        ({"name": Shop, "wrappers": [STACK["type"]]}, "'stack_size'.* env.wrappers"),
    ],
)
def test_a_bad_request_names_the_fix(params, message):
    with pytest.raises(InputError, match=message):
        GymEnvironment(params)


def test_a_fault_in_the_users_constructor_keeps_its_traceback():
    with pytest.raises(TypeError, match="has no len"):
        GymEnvironment({"name": lambda: len(3)})


def test_a_factory_may_not_share_an_instance_that_is_in_use():
    shared = Shop()
    first = GymEnvironment({"name": lambda: shared})
    with pytest.raises(InputError, match="already in use"):
        GymEnvironment({"name": lambda: wrappers.TimeLimit(shared, 5)}, 1)
    first.close()
    assert GymEnvironment({"name": lambda: shared}).env is shared


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"reset": lambda seed: 0}, r"Return \(observation, info\)"),
        ({"reset": lambda: (0, {})}, "seed=None"),
        ({"step": lambda _: (0, 0, False, {})}, "terminated, truncated, info"),
        ({"step": lambda _: ({}, 0, False, False, {})}, r"agree with Discrete\(2\)"),
        ({"step": lambda _: ([0, 1], 0, False, False, {})}, r"has shape \(2,\)"),
    ],
)
def test_an_environment_that_breaks_gymnasiums_contract_is_explained(methods, message):
    with pytest.raises(InputError, match=message):
        echo(**methods).step([0])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (spaces.Discrete(3, start=-1), Space((), np.int32, -1, 2)),
        (spaces.MultiDiscrete([[2], [3]], start=[[5], [0]]), Space((2, 1), np.int32, [[5], [0]], [[7], [3]])),
        (spaces.MultiBinary([2, 2]), Space((2, 2), np.int32, 0, 2)),
        (spaces.Box(0, 255, (4, 4, 3), np.uint8), Space((4, 4, 3), np.uint8, 0, 255, discrete=False)),
        (spaces.Box(-3, 3, (2,), np.int64), Space(2, np.int32, -3, 3, discrete=False)),
        (spaces.Box(2**40, 2**41, (2,), np.uint64), Space(2, np.int64, 2**40, 2**41, discrete=False)),
        (spaces.Box(0, 1, (2,), np.bool_), Space(2, np.bool_, discrete=False)),
        (spaces.Box(-np.inf, 1, (), np.float64), Space((), np.float32, -np.inf, 1)),
        (
            spaces.Dict(a=spaces.Tuple([spaces.Discrete(9), spaces.Dict(b=spaces.Box(0, 1, (2,), np.float16))])),
            DictSpace({"a": TupleSpace([Space((), np.int32, 0, 9), DictSpace({"b": Space(2, np.float32, 0, 1)})])}),
        ),
    ],
)
def test_observations_are_converted(given, expected):
    env = echo(given)
    assert env.observation_space == expected
    raw = env.envs[0].env.observation
    for rows, leaf in zip(expected.leaves(env.result.state), expected.leaves(raw), strict=True):
        np.testing.assert_allclose(rows[0], leaf, rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "expected", "action"),
    [
        (spaces.Discrete(3, start=5), Space((), np.int32, 5, 8), 7),
        (spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), Space((1, 2), np.int32, [1, -1], [3, 2]), [[2, -1]]),
        (spaces.MultiBinary(2), Space(2, np.int32, 0, 2), [1, 0]),
        (spaces.Box(0, 255, (1,), np.uint8), Space(1, np.int32, 0, 256), [255]),
        (spaces.Box(2, 6, (2,), np.float64), Space(2, np.float32, 2, 6), [2.5, 6]),
        (spaces.Box(-np.inf, np.inf, ()), Space((), np.float32, -np.inf, np.inf), 0.5),
    ],
)
def test_actions_arrive_unscaled_in_the_environments_own_type(given, expected, action):
    env = echo(actions=given)
    assert env.action_space == expected
    env.step([action])
    received = env.envs[0].env.action
    assert type(received) is int if isinstance(given, spaces.Discrete) else received.dtype == given.dtype
    assert given.contains(received)
    assert np.array_equal(received, action)


def test_action_bounds_are_rounded_inwards():
    given = spaces.Box(-0.1, 0.1, (1,), np.float64)
    assert all(given.contains(bound.astype(float)) for bound in echo(actions=given).action_space.boundary)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Dict(a=spaces.Sequence(spaces.Discrete(2))), None, "observation space Sequence.* not supported"),
        (spaces.Dict(), None, "not supported"),
        (None, spaces.Sequence(spaces.Discrete(2)), "action space Sequence.* not supported"),
        (None, spaces.Tuple([spaces.Text(3)]), "action space Text.* not supported"),
        (None, spaces.Box(0, 2**40, (1,), np.int64), "tight bounds"),
        (None, spaces.Box(1e9, 1e9 + 1, (1,), np.float64), "RescaleAction"),
    ],
)
def test_an_unsupported_space_is_refused(observations, actions, message):
    with pytest.raises(InputError, match=message):
        echo(observations, actions)


@pytest.mark.parametrize(
    ("chain", "stacked"),
    [
        ([], False),
        ([STACK], True),
        ([wrappers.NormalizeObservation, STACK, wrappers.ClipAction, wrappers.RecordEpisodeStatistics], True),
        ([STACK, wrappers.NormalizeObservation], False),
        ([STACK, {"type": wrappers.MaxAndSkipObservation, "skip": 2}], False),
    ],
)
def test_only_an_untouched_frame_stack_is_stacked(chain, stacked):
    assert batch("Pendulum-v1", wrappers=chain).observation_space.stacked == stacked


def test_stacked_frames_are_copies_of_a_reused_array():
    env = batch(Shop, wrappers=[STACK])
    shop = env.envs[0].env.unwrapped
    shop.stock[:] = 1
    assert env.step([3]).final_state["stock"].tolist() == [[[0], [4]]]


@pytest.mark.parametrize(
    ("source", "chain", "name"),
    [
        ("obs", [], 'obs["action_mask"]'),
        ("obs", [FLATTEN], 'obs["action_mask"] beneath FlattenObservation'),
        ("obs", [STACK], 'obs["action_mask"] beneath FrameStackObservation'),
        ("info", [FLATTEN], 'info["action_mask"]'),
        ("method", [FLATTEN], "action_masks()"),
    ],
)
def test_masks_are_found_through_wrappers(source, chain, name):
    env = batch(Shop, kwargs={"source": source}, wrappers=chain, max_episode_steps=99)
    assert env.config["mask_source"] == name
    shop, seen = env.envs[0].env.unwrapped, set()
    for _ in range(40):
        seen.add(tuple(env.step([1]).mask[0]))
        assert env.result.mask[0].tolist() == shop.legal().tolist()
    assert len(seen) > 1


def test_the_mask_leaves_the_observation_unless_it_is_all_there_is():
    assert list(batch(Shop, kwargs={"source": "obs"}).observation_space.parts) == ["stock"]
    alone = echo(spaces.Dict(action_mask=spaces.Box(1, 1, (2,), np.int8)))
    assert list(alone.observation_space.parts) == ["action_mask"]


def test_an_environment_without_a_mask_says_so():
    env = batch("CartPole-v1")
    assert (env.mask_space, env.config["mask_source"]) == (None, None)


@pytest.mark.parametrize(
    ("actions", "mask", "expected"),
    [
        (spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1], [0, 1, 1, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.array([0, 1]), np.array([1, 0, 1])), [0, 1, 1, 0, 1]),
        (spaces.MultiBinary(2), np.array([[1, 0], [1, 1]]), [1, 0, 1, 1]),
    ],
)
def test_masks_of_several_features_are_joined(actions, mask, expected):
    assert echo(actions=actions, action_masks=lambda: mask).result.mask.tolist() == [expected]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"action_masks": lambda: [1, 1]}, "has 2 flags, but its actions need 4"),
        ({"action_masks": lambda: [1, 1, 0, 0]}, "no legal action"),
        ({"reset": lambda seed: (0, {"action_mask": [1] * 4}), "observation": 0}, "from every `step`"),
    ],
)
def test_a_bad_mask_is_refused(methods, message):
    with pytest.raises(InputError, match=message):
        echo(actions=spaces.MultiBinary(2), **methods).step([[0, 0]])


def test_a_final_step_needs_no_mask():
    env = echo(reset=lambda seed: (0, {"action_mask": [1, 0]}), step=lambda _: (1, 0, True, False, {}))
    step = env.step([0])
    assert (step.mask.tolist(), step.final_mask.tolist()) == ([[True, False]], [[True, True]])


def test_restorable_needs_every_layer_to_be_accounted_for():
    assert batch(Shop, wrappers=[FLATTEN], max_episode_steps=5).restorable
    assert not batch(Shop, wrappers=[FLATTEN, gymnasium.Wrapper]).restorable
    assert not batch("CartPole-v1").restorable


def test_saved_state_must_be_numbers_and_returns_as_it_went():
    restored = {}
    env = echo(save_state=lambda: {"day": 3}, restore_state=restored.update)
    env.restore_state(env.save_state())
    assert repr(restored) == "{'day': 3}"
    with pytest.raises(InputError, match="as 'day'"):
        echo(save_state=lambda: {"day": {"a": 1}}, restore_state=restored.update).save_state()


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False)
    return done.stdout + done.stderr


def test_a_missing_package_is_named_with_its_install_command():
    lines = run("""
import sys
import msrl_core, msrl_envs_gym.plugin
assert "gymnasium" not in sys.modules
sys.modules.update(Box2D=None, mujoco=None, ale_py=None)
for name in ("LunarLander-v3", "HalfCheetah-v5", "ALE/Pong-v5"):
    try:
        msrl_envs_gym.GymEnvironment({"name": name})
    except msrl_core.InputError as error:
        print(error)
""").splitlines()
    for line, package in zip(lines, ("gymnasium[box2d]", "gymnasium[mujoco]", "pip install ale-py"), strict=True):
        assert package in line


@pytest.mark.parametrize(
    ("package", "name", "size"), [("Box2D", "LunarLander-v3", 8), ("mujoco", "HalfCheetah-v5", 17)]
)
@pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")
def test_physics_engines_step(package, name, size):
    pytest.importorskip(package)
    env = batch(name)
    state = env.step(env.action).state
    assert (state.shape, state.dtype, env.config["episode_limit"]) == ((1, size), np.float32, 1000)
    assert state.any()


class TestAtari:
    @pytest.fixture(autouse=True)
    def _installed(self):
        pytest.importorskip("ale_py")
        pytest.importorskip("cv2")

    def test_a_game_starts_silently_with_standard_preprocessing(self):
        script = "import msrl_envs_gym as g; env = g.GymEnvironment({'name': 'gym:ALE/Pong-v5'}); s = env.reset()\n"
        script += "print(s.shape, s.dtype, env.observation_space.stacked, env.config['episode_limit'])"
        assert run(script) == "(4, 84, 84) uint8 True 27000\n"

    def test_rewards_are_the_raw_score_and_limits_count_steps(self):
        env = batch("gym:ALE/MsPacman-v5", max_episode_steps=120)
        steps = [(step.reward[0], step.truncated[0]) for step in (env.step([3]) for _ in range(120))]
        assert {reward for reward, _ in steps} == {0, 10}
        assert [truncated for _, truncated in steps] == [False] * 119 + [True]

    def test_preprocessing_can_be_switched_off(self):
        assert batch("ALE/Pong-v5", atari_preprocessing=False).observation_space.shape == (210, 160, 3)
        with pytest.raises(InputError, match="atari_preprocessing to false"):
            batch("ALE/Pong-v5", kwargs={"obs_type": "ram"})


def test_a_batch_holds_what_step_returns_once_it_writes_steps_directly():
    seen = spaces.Dict(a=spaces.Box(-1, 1, (2,), np.float64), b=spaces.Discrete(3), c=spaces.MultiDiscrete([2, 4]))

    class Sampler(gymnasium.Env):
        observation_space, action_space = seen, spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[::4]

        def step(self, action):
            rng = self.np_random
            observation = {"a": rng.uniform(-1, 1, 2).tolist(), "b": rng.integers(3), "c": rng.integers([2, 4])}
            return observation, rng.integers(5), False, False, {"action_mask": [1, int(rng.integers(2))]}

    copies = [GymEnvironment({"name": Sampler, "seed": 0}, env_id) for env_id in (1, 1)]
    alone, joined = copies[0], MultiEnvironmentWrapper(copies[1:])
    alone.reset(), joined.reset()
    for _ in range(5):
        wanted, step = alone.step(0), joined.step([0])
        np.testing.assert_equal({key: rows[0] for key, rows in step.state.items()}, wanted.state)
        assert (step.reward[0], step.info[0], *step.mask[0]) == (wanted.reward, wanted.info, *alone.action_mask())
    copies[1].env.step = lambda action: ({"a": [0, 0], "b": 0.5, "c": [0, 0]}, 0, False, False, {"action_mask": [1, 1]})
    with pytest.raises(InputError, match=r"observation\['b'\] holds 0\.5"):
        joined.step([0])
