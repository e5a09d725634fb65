"""MindSpore RL's API reference: its argument names, and those of its examples that no other test repeats."""

import inspect
import multiprocessing
import pkgutil
from contextlib import closing

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from msrl_buffers_priority import PriorityReplayBuffer
from msrl_buffers_uniform import ReplayBuffer
from msrl_core import InputError, TrainingError
from msrl_core.agent import COLLECT, EVAL, INIT, Actor, Agent, Learner
from msrl_core.environment import EnvironmentProcess, MultiEnvironmentWrapper
from msrl_core.network import FullyConnectedLayers, FullyConnectedNet
from msrl_core.policy import GreedyPolicy, RandomPolicy
from msrl_core.utils.callback import CallbackManager, CallbackParam, LossCallback, TimeCallback
from msrl_envs_gym import GymEnvironment
from msrl_envs_tag import MsEnvironment
from msrl_envs_tictactoe import TicTacToeEnvironment

SIGNATURES = """
msrl_core.agent:Actor.act                       phase params
msrl_core.agent:Actor.get_action                phase params
msrl_core.agent:Actor.act_init                  state
msrl_core.agent:Actor.evaluate                  state
msrl_core.agent:Learner.learn                   experience
msrl_core.agent:Agent                           actors learner
msrl_core.agent:Agent.act                       phase params
msrl_core.agent:Agent.get_action                phase params
msrl_core.agent:Agent.learn                     experience
msrl_core.agent:Trainer                         msrl
msrl_core.agent:Trainer.train                   episodes callbacks=None ckpt_path=None
msrl_core.agent:Trainer.load_and_eval           ckpt_path=None
msrl_core.core:MSRL                             alg_config deploy_config=None
msrl_core.core:MSRL.init                        config
msrl_core.core:MSRL.get_replay_buffer_elements  transpose=False shape=None
msrl_core.core:Session                          alg_config deploy_config=None params=None callbacks=None
msrl_core.core:Session.run                      class_type=None is_train=True episode=0 duration=0 params=None
                                                callbacks=None
msrl_core.utils.callback:CallbackManager        callbacks
msrl_core.utils.callback:LossCallback           print_rate=1
msrl_core.utils.callback:TimeCallback           print_rate=1 fixed_steps_in_episode=None
msrl_core.utils.callback:EvaluateCallback       eval_rate=0
msrl_core.utils.callback:CheckpointCallback     save_per_episode=0 directory=None max_ckpt_nums=5
msrl_buffers_uniform:UniformReplayBuffer        batch_size capacity shapes types
msrl_buffers_uniform:ReplayBuffer.insert        exp
msrl_buffers_uniform:ReplayBuffer.get_item      index
msrl_buffers_priority:PriorityReplayBuffer      alpha beta capacity sample_size shapes dtypes seed0=0 seed1=0
msrl_buffers_priority:PriorityReplayBuffer.update_priorities  indices priorities
msrl_core.environment:Space                     feature_shape dtype low=None high=None batch_shape=None
msrl_core.environment:Environment.step          action
msrl_core.environment:MultiEnvironmentWrapper   env_instance num_proc=None
msrl_core.environment:EnvironmentProcess        proc_no env_num envs actions observations initial_states
msrl_envs_gym:GymEnvironment                    params env_id=0
msrl_envs_tag:MsEnvironment                     kwargs=None
msrl_envs_smac:StarCraft2Environment            params env_id=0
msrl_envs_smac:StarCraft2Environment.step       action
msrl_envs_tictactoe:TicTacToeEnvironment        params env_id=0
msrl_envs_tictactoe:TicTacToeEnvironment.step   action
msrl_envs_tictactoe:TicTacToeEnvironment.load   state
msrl_core.network:FullyConnectedNet             input_size hidden_size output_size compute_type=Float32
msrl_core.network:FullyConnectedLayers          fc_layer_params dropout_layer_params=None activation_fn=ReLU()
                                                weight_init=normal bias_init=zeros
msrl_core.network:GruNet                        input_size hidden_size weight_init=normal num_layers=1 has_bias=True
                                                batch_first=False dropout=0.0 bidirectional=False
msrl_core.network:GruNet.construct              x_in h_in
msrl_core.policy:RandomPolicy                   action_space_dim
msrl_core.policy:GreedyPolicy                   input_network
msrl_core.policy:GreedyPolicy.construct         state
msrl_core.policy:EpsilonGreedyPolicy            input_network size epsi_high epsi_low decay action_space_dim
msrl_core.policy:EpsilonGreedyPolicy.construct  state step
"""
SHAPES, TYPES = [(4,), (1,), (1,), (4,)], [ms.float32, ms.int32, ms.float32, ms.float32]
ELEMENT = [Tensor(np.ones(shape), dtype) for shape, dtype in zip(SHAPES, TYPES, strict=True)]


def cartpoles():
    return [GymEnvironment({"name": "CartPole-v0", "seed": 3}, index) for index in range(2)]


@pytest.mark.parametrize("row", SIGNATURES.replace("\n ", " ").strip().splitlines(), ids=lambda row: row.split()[0])
def test_arguments_keep_their_names_order_and_defaults(row):
    path, *expected = row.split()
    target = pkgutil.resolve_name(path)
    _, *ours = inspect.signature(target.__init__ if inspect.isclass(target) else target).parameters.values()
    for given, own in zip(expected, ours[: len(expected)], strict=True):
        assert given in (own.name, f"{own.name}={own.default}")
    assert all(added.default is not added.empty for added in ours[len(expected) :])


def test_the_bases_can_be_built_and_leave_their_methods_to_subclasses():
    agent = Agent(Actor(), Learner())
    assert list(vars(agent)) == ["_actors", "_learner"]
    for call in (lambda: agent.act(1, ()), lambda: agent.get_action(1, ()), lambda: agent.learn(())):
        with pytest.raises(NotImplementedError):
            call()


def test_the_phases_are_plain_numbers():
    assert (INIT, COLLECT, EVAL) == (1, 2, 3)


def test_the_older_forms_are_phases_one_and_three():
    class Echo(Actor):
        def act(self, phase, params):
            return False, phase, params, "action"

    assert (Echo().act_init("s"), Echo().evaluate("s")) == ((False, 1, "s"), (False, 3, "s"))


def test_a_learner_that_is_a_cell_too_saves_its_optimiser():
    class Fit(Learner, nn.Cell):
        def __init__(self):
            super().__init__()
            self.optimizer = nn.Adam(nn.Dense(1, 1).trainable_params())

    first, second = Fit(), Fit()
    first.optimizer.moment1[0].asnumpy()[...] = 7
    second.restore_state(first.save_state())
    assert second.optimizer.moment1[0].asnumpy().item() == 7


def test_callbacks_take_tensors_from_a_loop_of_ones_own(capsys):
    params = CallbackParam(cur_episode=0, loss=Tensor([1.0, 2.0]), total_rewards=Tensor([9.0]), steps=Tensor([4]))
    with CallbackManager([TimeCallback(), LossCallback()]) as hooks:
        hooks.begin(params)
        hooks.episode_end(params)
        timer, loss = capsys.readouterr().out.splitlines()
        assert timer.startswith("Episode 1: 4 steps") and loss == "Episode 1: loss 1.500, return 9.000"
        params.loss = Tensor(np.inf)
        with pytest.raises(ValueError, match="loss is inf"):
            hooks.episode_end(params)
    with pytest.raises(TypeError, match="not a callback"):
        CallbackManager([print])


@pytest.mark.parametrize("build", [lambda: FullyConnectedNet(4, 10, 2), lambda: FullyConnectedLayers([4, 10, 2])])
def test_the_shapes_of_the_dense_networks(build):
    network = build()
    assert network(Tensor(np.ones((2, 4), np.float32))).shape == (2, 2)
    assert [weight.shape for weight in network.get_parameters()] == [(10, 4), (10,), (2, 10), (2,)]


@pytest.mark.parametrize("convert", [Tensor, np.asarray])
def test_the_shapes_of_the_simple_policies(convert):
    action = GreedyPolicy(FullyConnectedNet(4, 10, 2))(convert(np.ones((2, 4), np.float32)))
    assert [(each.shape, each.dtype) for each in (action, RandomPolicy(2)())] == [((2,), ms.int32), ((1,), ms.int32)]


def test_the_shapes_of_the_buffers():
    uniform = ReplayBuffer(10, 10000, SHAPES, TYPES)
    priority = PriorityReplayBuffer(1.0, 1.0, 10000, 10, SHAPES, TYPES)
    assert [field.shape for field in uniform.insert(ELEMENT)] == [(10000, *shape) for shape in SHAPES]
    priority.push(*ELEMENT)
    indices, weights, *fields = priority.sample()
    assert (indices.shape, indices.dtype, weights.shape) == ((10,), np.int64, (10,))
    assert [field.shape for field in fields] == [(10, *shape) for shape in SHAPES]
    priority.update_priorities(Tensor(indices), Tensor(weights))
    priority.destroy()
    assert (uniform.size(), uniform.full(), uniform.reset(), priority.size()) == (1, False, True, 0)


def test_beta_can_be_changed_between_samples():
    buffer = PriorityReplayBuffer(1.0, 1.0, 2, 5, SHAPES, TYPES)
    buffer.push(*ELEMENT)
    buffer.push(*ELEMENT)
    buffer.update_priorities([0, 1], [1, 4])
    buffer.beta[0] = 0.5
    assert buffer.sample()[1].tolist() == [1, 0.5, 0.5, 0.5, 0.5]  # (4 / 1) ** -0.5


@pytest.mark.parametrize(
    "build",
    [
        lambda: GymEnvironment({"name": "CartPole-v0"}, 0),
        lambda: GymEnvironment({"name": "Pendulum-v1"}, 0),
        lambda: GymEnvironment({"name": "FrozenLake-v1"}, 0),
        lambda: MsEnvironment({"name": "Tag"}),
        lambda: TicTacToeEnvironment({}, 0),
    ],
)
def test_an_environment_steps_on_a_sampled_tensor_and_agrees_with_its_spaces(build):
    with closing(build()) as env:
        assert env.reset().shape == env.observation_space.shape
        values = [Tensor(value) for value in env.step(Tensor(env.action_space.sample()))]
        assert isinstance(env.config, dict)
    spaces = env.observation_space, env.reward_space, env.done_space
    assert [(value.shape, value.dtype) for value in values] == [(space.shape, space.ms_dtype) for space in spaces]


def test_tag_with_four_predators():
    env = MsEnvironment({"name": "Tag", "predator_num": 4})
    assert env.reset().shape == env.step(Tensor(env.action_space.sample()))[0].shape == (2, 5, 21)


def test_two_cartpoles_are_stacked_and_keep_the_spaces_of_one():
    with closing(MultiEnvironmentWrapper(cartpoles())) as env:
        env.reset()
        assert [value.shape for value in env.step(Tensor([0, 1]))] == [(2, 4), (2,), (2,)]
    assert (env.observation_space.shape, env.action_space.num_values) == ((4,), 2)


@pytest.fixture
def process():
    process = EnvironmentProcess(1, 2, cartpoles(), *(multiprocessing.Queue() for _ in range(3)))
    process.start()
    process.actions.put("reset")
    yield process
    process.kill()


def test_a_process_serves_its_queues_until_it_is_told_to_end(process):
    here = cartpoles()
    np.testing.assert_array_equal(process.initial_states.get(timeout=60), [env.reset() for env in here])
    process.actions.put(np.array([[0], [1]]))
    for action, (state, reward, done) in enumerate(process.observations.get(timeout=60)):
        assert (state.tolist(), reward, done) == (here[action].step(action).state.tolist(), 1, False)
    process.actions.put(None)
    process.join(60)
    assert process.exitcode == 0


def test_a_failure_in_a_process_is_its_answer(process):
    process.actions.put(np.array([0, 5]))
    failure = process.observations.get(timeout=60)
    assert isinstance(failure, TrainingError) and "invalid" in str(failure)
    with pytest.raises(InputError, match="env_num is 3"):
        EnvironmentProcess(1, 3, process.envs, None, None, None)
