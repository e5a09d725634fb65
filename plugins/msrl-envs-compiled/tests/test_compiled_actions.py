import numpy as np
import pytest

from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_envs_compiled import CompiledEnvironment, Dynamics


def reset(state, settings, rng):
    return 0.0


def step(state, action, settings, rng):
    prices = (1.0, 10.0, 100.0)
    return 0.0, prices[action.mode] * action["power"][1] + action.valves[0], False


@pytest.mark.parametrize("native", [True, False])
def test_step_is_given_the_parts_of_a_dict_action(native):
    class Plant(CompiledEnvironment):
        observation_space, variables, compiled = Space((), np.float32), {}, native
        action_space = DictSpace({
            "power": Space(2, np.float32, 0, 9),
            "mode": Space((), np.int32, 0, 3),
            "valves": TupleSpace([Space((), np.int32, -1, 2)]),
        })  # fmt: skip
        dynamics = Dynamics(reset, step)

    env = Plant({}, 2)
    env.reset()
    result = env.step({"power": [[0, 1.5], [0, 2.5]], "mode": [1, 2], "valves": ([-1, 1],)})
    assert result.reward.tolist() == [14, 251]
