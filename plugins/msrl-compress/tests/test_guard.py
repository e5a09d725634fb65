"""What the files do with inputs that `predict` refuses, and with those that overflow the network."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

import msrl_compress
import msrl_core
from msrl_compress.exporting import build, guarded_policy
from msrl_core.environment import DictSpace, Space, Spaces
from msrl_core.testing.tasks import Task
from msrl_evaluation.acting import Acting
from msrl_evaluation.agents import BoundAgent

NAN, INF = np.nan, np.inf


class Sensors(Task):
    observation_space = DictSpace({"level": Space(2, np.float32, -2, 2), "hour": Space((), np.int32, 1, 4)})
    action_space, mask_space = Space(2, np.int32, [-1, 4], [2, 6]), Space(5, np.bool_)

    def show(self, cue):
        return self.observation_space.sample(self._generator)

    def action_mask(self):
        return np.ones(5, np.bool_)

    def reward(self, action):
        return 0.0


# The level, the hour, the mask and the memory; what they are read as; and the status.
ROWS = [
    (([1, -1], 2, [1, 1, 1, 1, 1], 0.5), ([1, -1], 2, [1, 1, 1, 1, 1], 0.5), 0),
    (([50, -9], 2, [1, 1, 1, 1, 1], 0.5), ([50, -9], 2, [1, 1, 1, 1, 1], 0.5), 0),
    (([NAN, 1], 2, [0, 1, 1, 0, 1], 0.5), ([0, 1], 2, [0, 1, 1, 0, 1], 0.5), 1),
    (([INF, -INF], 3, [1, 1, 0, 1, 1], 0.5), ([0, 0], 3, [1, 1, 0, 1, 1], 0.5), 1),
    (([1, -1], 2, [1, 1, 1, 1, 1], NAN), ([1, -1], 2, [1, 1, 1, 1, 1], 0), 1),
    (([1, -1], 4, [1, 1, 1, 1, 1], 0.5), ([1, -1], 3, [1, 1, 1, 1, 1], 0.5), 2),
    (([1, NAN], -(2**31), [1, 1, 1, 1, 1], 0.5), ([1, 0], 1, [1, 1, 1, 1, 1], 0.5), 3),
    (([1, -1], 2, [0, 0, 0, 0, 0], 0.5), ([1, -1], 2, [1, 0, 0, 1, 0], 0.5), 4),
]


def columns(rows):
    level, hour, mask, memory = zip(*rows, strict=True)
    return [np.float32(level), np.int32(hour), np.bool_(mask), np.float32(memory)[:, None].repeat(4, 1)]


@pytest.mark.parametrize("suffix", ["h", *(pytest.param(each, marks=pytest.mark.slow) for each in ("onnx", "mindir"))])
def test_bad_inputs_are_read_as_the_nearest_good_ones(make_run, run_header, run_file, tmp_path, suffix):
    run = make_run({"type": "dqn", "hidden": [8], "memory": {"type": "mingru", "width": 4}}, Sensors)
    path = msrl_compress.export(run, tmp_path / f"policy.{suffix}", {"env": Sensors}, states=16).path
    bad, good, statuses = zip(*ROWS, strict=True)
    level, hour, mask, memory = columns(good)
    action, memory = msrl_core.load(run).predict({"level": level, "hour": hour}, mask, memory)
    if suffix == "h":
        given = dict(
            zip(("in.observation_level", "in.observation_hour", "in.mask", "memory"), columns(bad), strict=True)
        )
        results, status = run_header(given, {"out.action": action, "memory": memory}, "-O2", "-ffast-math")
        assert tuple(status) == statuses
    else:
        results = run_file(path, columns(bad))
    np.testing.assert_array_equal(results[0], action)
    np.testing.assert_allclose(results[1], memory, atol=1e-5)


class Fragile(BoundAgent):
    """Its action is the observation's logarithm, or if discrete the observation itself."""

    def policy(self):
        def act(observation, mask=None):
            return observation.astype(ms.int32) if self.spaces.action.is_discrete else ops.log(observation)

        return Acting(act, self.spaces.action.shape)


@pytest.mark.parametrize("format", ["onnx", pytest.param("mindir", marks=pytest.mark.slow), "c"])
@pytest.mark.parametrize(
    ("space", "mask", "given", "wanted"),
    [
        (Space(2, np.float32, [-2, 1], [6, INF]), None, [[-1, 0], [1, np.e]], [[2, 1], [0, 1]]),
        (Space(2, np.int32, 1, [4, 3]), None, [[9, -9], [2, 2]], [[3, 1], [2, 2]]),
        (Space(2, np.int32, 1, [4, 3]), [[0, 1, 1, 0, 1]] * 2, [[1, 7], [3, 2]], [[2, 2], [3, 2]]),
    ],
)
def test_an_action_that_is_not_legal_is_replaced(run_header, tmp_path, format, space, mask, given, wanted):
    agent = Fragile(Spaces(Space(2, np.float32), space, mask=mask and Space(5, np.bool_)))
    policy, signature = guarded_policy(agent, status=format == "c")
    content, run, _ = build(format, policy, agent.blank_view(2), signature)
    arrays = {"in.observation": np.float32(given)} | ({"in.mask": np.bool_(mask)} if mask else {})
    (action,) = run([*arrays.values()])
    np.testing.assert_allclose(action, wanted, atol=1e-6)
    if format == "c":
        (tmp_path / "policy.h").write_bytes(content)
        assert run_header(arrays, {"out.action": action})[1].tolist() == [8, 0]
