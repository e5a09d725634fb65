import types

import numpy as np
import pytest
from mindspore import nn

from msrl_core import InputError
from msrl_core.environment import Space, Spaces
from msrl_core.policy import GreedyPolicy
from msrl_engine_mindspore.eager import EagerEngine
from msrl_evaluation.agents import trained_agent


def test_a_users_policy_may_not_leave_the_action_space():
    networks = types.SimpleNamespace(evaluate_policy=GreedyPolicy(nn.Identity()))
    agent = trained_agent(networks, Spaces(Space(3, np.float32), Space((), np.int32, -1, 2)), EagerEngine())
    assert agent.predict([0, 1, 0]) == 1
    with pytest.raises(InputError, match="add its `low`"):
        agent.predict([0, 0, 1])
