"""DQN on CartPole-v0 from your own Actor, Learner and Trainer, in the style of MindSpore RL.

    python examples/own_dqn.py [--episodes 650] [--seed 0] [--checkpoints DIR] [--evaluate]

Nothing here is built in, yet it goes through the builder, loop and engine that `msrl train dqn` uses.
"""

import argparse
from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_core.agent import COLLECT, EVAL, INIT, Actor, Learner, Trainer
from msrl_core.core import MSRL, Session
from msrl_core.network import FullyConnectedNet
from msrl_core.policy import EpsilonGreedyPolicy, GreedyPolicy, RandomPolicy
from msrl_core.utils.callback import CheckpointCallback, EvaluateCallback, LossCallback

Params = Mapping[str, Any]


class DQNPolicy:
    """Owns the networks, and a policy for each phase."""

    def __init__(self, params: Params) -> None:
        actions = params["action_space_dim"]
        sizes = params["state_space_dim"], params["hidden_size"], actions
        self.policy_network = FullyConnectedNet(*sizes)
        self.target_network = FullyConnectedNet(*sizes)
        self.init_policy = RandomPolicy(actions)
        self.collect_policy = EpsilonGreedyPolicy(
            self.policy_network, (1, 1), params["epsi_high"], params["epsi_low"], params["decay"], actions
        )
        self.evaluate_policy = GreedyPolicy(self.policy_network)


class DQNActor(Actor):
    """Chooses an action for one state, and takes it."""

    def __init__(self, params: Params) -> None:
        self.collect_environment, self.eval_environment = params["collect_environment"], params["eval_environment"]
        self.init_policy, self.collect_policy = params["init_policy"], params["collect_policy"]
        self.progress, engine = params["progress"], params["engine"]
        self.at_random = engine.compile(self.init_policy)
        self.explore = engine.compile(self.collect_policy)
        self.exploit = engine.compile(params["evaluate_policy"])

    def get_action(self, phase: int, params: Any) -> Any:
        if phase == INIT:
            return self.at_random(self.init_policy.noise(1))
        if phase == COLLECT:  # compiled functions are pure, so their noise is an input
            return self.explore(params[None], float(self.progress.steps), self.collect_policy.noise(1))
        return self.exploit(params[None])

    def act(self, phase: int, params: Any) -> Any:
        action = self.get_action(phase, params)
        environment = self.eval_environment if phase == EVAL else self.collect_environment
        return action, environment.step(action.item())


class Update(nn.Cell):
    """One Adam step on the mean squared TD error."""

    def __init__(self, network: nn.Cell, target: nn.Cell, gamma: float, learning_rate: float) -> None:
        super().__init__()
        self.network, self.target, self.gamma = network, target, gamma
        self.optimizer = nn.Adam(network.trainable_params(), learning_rate)
        self.gradient = ms.value_and_grad(self.loss, None, self.optimizer.parameters)

    def loss(self, state: Tensor, action: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> Tensor:
        target = reward + self.gamma * (1 - terminated) * self.target(next_state).max(axis=1, keepdims=True)
        return ops.square(ops.gather_elements(self.network(state), 1, action) - target).mean()

    def construct(self, *experience: Tensor) -> Tensor:
        loss, gradients = self.gradient(*experience)
        self.optimizer(gradients)
        return loss


class DQNLearner(Learner):
    """Trains the policy network, and updates the target network from it."""

    def __init__(self, params: Params) -> None:
        self.network, self.target, self.tau = params["policy_network"], params["target_network"], params["tau"]
        self.update = Update(self.network, self.target, params["gamma"], params["learning_rate"])
        self.run_update = params["engine"].compile(self.update)

    def learn(self, experience: Any) -> Any:
        return self.run_update(*experience)

    def move_target(self) -> None:
        for target, source in zip(self.target.get_parameters(), self.network.get_parameters(), strict=True):
            weights = target.asnumpy()  # the Parameter's own memory
            weights += self.tau * (source.asnumpy() - weights)


class DQNTrainer(Trainer):
    """Supplies one episode. The base class runs the loop and the callbacks."""

    def __init__(self, msrl: MSRL, params: Params) -> None:
        super().__init__(msrl)
        self.params = params

    def play(self, phase: int) -> Any:
        """Yield each step of one episode, storing it unless this is an evaluation."""
        state = (self.msrl.eval_environment if phase == EVAL else self.msrl.collect_environment).reset()
        done = False
        while not done:
            action, step = self.msrl.agent_act(phase, state)
            if phase != EVAL:  # bootstrap through the time limit, but not a fall
                self.msrl.replay_buffer_insert([state, action, step.reward, step.state, step.terminated])
            state, reward, done = step
            yield reward

    def train_one_episode(self) -> tuple[Any, ...]:
        while self.msrl.buffers.size() < self.params["fill"]:
            sum(self.play(INIT))
        total = 0.0
        for steps, reward in enumerate(self.play(COLLECT), 1):
            total += reward
            loss = self.msrl.agent_learn(self.msrl.replay_buffer_sample())
            if steps % self.params["target_period"] == 0:
                self.msrl.learner.move_target()
        return loss, total, steps

    def evaluate(self) -> float:
        return float(np.mean([sum(self.play(EVAL)) for _ in range(self.params["num_evaluation_episode"])]))

    def trainable_variables(self) -> Params:
        return {"policy_network": self.msrl.learner.network}


algorithm_config = {
    "actor": {"number": 1, "type": DQNActor, "policies": ["init_policy", "collect_policy", "evaluate_policy"]},
    "learner": {
        "number": 1,
        "type": DQNLearner,
        "params": {"gamma": 0.99, "learning_rate": 0.001, "tau": 0.05},
        "networks": ["policy_network", "target_network"],
    },
    "policy_and_network": {
        "type": DQNPolicy,
        "params": {"epsi_high": 0.1, "epsi_low": 0.1, "decay": 200, "hidden_size": 100},
    },
    "collect_environment": {"number": 1, "type": "gym:CartPole-v0"},
    "eval_environment": {"number": 1, "type": "gym:CartPole-v0"},
    "replay_buffer": {
        "type": "uniform",
        "capacity": 100_000,
        "sample_size": 64,
        "data_shape": [(4,), (1,), (1,), (4,), (1,)],
        "data_type": [ms.float32, ms.int32, ms.float32, ms.float32, ms.float32],
    },
}
trainer_params = {"fill": 1000, "target_period": 5, "num_evaluation_episode": 20}


def main() -> None:
    parser = argparse.ArgumentParser(description="Train DQN on CartPole-v0.")
    parser.add_argument("--episodes", type=int, default=650)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoints", help="a folder to save into, or with --evaluate to load from")
    parser.add_argument("--evaluate", action="store_true", help="score the last checkpoint instead of training")
    options = parser.parse_args()

    session = Session(algorithm_config | {"seed": options.seed})
    if options.evaluate:
        session.run(DQNTrainer, is_train=False, params=trainer_params | {"ckpt_path": options.checkpoints})
        return
    evaluation = EvaluateCallback(10)
    callbacks = [
        LossCallback(10),
        evaluation,
        CheckpointCallback(50 if options.checkpoints else 0, options.checkpoints),
    ]
    session.run(DQNTrainer, episode=options.episodes, params=trainer_params, callbacks=callbacks)
    if evaluation.scores:
        print(f"Evaluation: best {max(evaluation.scores):.1f}, last {evaluation.scores[-1]:.1f}")


if __name__ == "__main__":
    main()
