import types

import numpy as np
import pytest
from mindspore import int32, nn

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Spaces
from msrl_core.policy import GreedyPolicy
from msrl_engine_mindspore.eager import EagerEngine
from msrl_evaluation.agents import trained_agent


def test_a_users_policy_may_not_leave_the_action_space():
    networks = types.SimpleNamespace(evaluate_policy=GreedyPolicy(nn.Identity()))
    agent = trained_agent(networks, Spaces(Space(3, np.float32), Space((), np.int32, -1, 2)), EagerEngine())
    assert agent.predict([0, 1, 0]) == 1
    with pytest.raises(InputError, match="add its `low`"):
        agent.predict([0, 0, 1])


class Heaviest(nn.Cell):
    def construct(self, load, mask):
        return (load * mask).argmax(-1).astype(int32)


def test_a_list_of_dicts_is_a_batch_and_each_brings_its_mask():
    observation = DictSpace({"van": DictSpace({"load": Space(3, np.float32)})})
    spaces = Spaces(observation, Space((), np.int32, 0, 3), mask=Space(3, np.bool_))
    agent = trained_agent(types.SimpleNamespace(evaluate_policy=Heaviest()), spaces, EagerEngine())
    rows = [{"van": {"load": [0, 1, 2]}, "action_mask": mask} for mask in ([1, 1, 1], [1, 1, 0])]
    assert agent.predict(rows).tolist() == [2, 1]
    with pytest.raises(InputError, match="no part 'load'"):
        agent.predict([rows[0], {"van": {}}])
    with pytest.raises(InputError, match=r"observation\.van\.load has shape \(\)"):
        agent.predict({"van": {"load": 2}}, mask=[1, 1, 1])


def test_a_team_given_pettingzoos_dict_says_what_it_takes():
    spaces = Spaces(Space(3, np.float32, batch_shape=2), Space((), np.int32, 0, 3, batch_shape=2))
    agent = trained_agent(types.SimpleNamespace(evaluate_policy=GreedyPolicy(nn.Identity())), spaces, EagerEngine())
    with pytest.raises(InputError, match=r"is a dict.*shape \(2, 3\).*a row for each agent"):
        agent.predict({"crane": [0, 1, 0], "truck": [1, 0]})
