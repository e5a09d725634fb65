"""Tianshou's collector and algorithms, on EnvPool where it has the task, without its trainer's statistics."""

# mypy: disable-error-code="import-not-found"

import functools
import itertools
import math
from typing import Any

import torch
from tianshou.algorithm import C51, DQN, PPO, SAC, Reinforce
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.modelfree.sac import AutoAlpha, SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.torch_utils import policy_within_training_step
from torch import distributions, nn

from benchmarks.speed.contestants.nature import CONVOLUTIONS, IMAGE_FEATURES
from benchmarks.speed.contestants.protocol import Clock, Job, compete, require
from benchmarks.speed.contestants.pytorch import activation, set_up
from benchmarks.speed.contestants.tasks import is_image, make_env

_MANY = 16  # from here on, EnvPool is faster than a loop over copies


def train(job: Job, clock: Clock) -> None:
    set_up(job.threads)
    torch.manual_seed(job.config["seed"])
    settings, table = job.config["algorithm"], job.config["env"]
    kind, copies = settings["type"], table["number"]
    algorithm = {"ppo": _ppo, "pg": _reinforce, "dqn": _dqn, "c51": _c51, "sac": _sac}[kind](job, make_env(table))
    if kind == "ppo":
        steps = settings["rollout"] * copies
        updates = settings["epochs"] * math.ceil(steps / settings["batch_size"])
    elif kind == "pg":
        steps, updates = settings["episodes_per_update"] * table["max_episode_steps"], 1
    else:
        steps, updates = settings["train_every"], settings["gradient_steps"]
    buffer = VectorReplayBuffer(settings.get("buffer_size", steps), copies)
    collector = Collector(algorithm, _copies(table, job.threads), buffer, exploration_noise="epsilon" in settings)
    collector.reset()
    with policy_within_training_step(algorithm.policy):
        if "learning_starts" in settings:
            collector.collect(settings["learning_starts"], random=True)
        for done in itertools.count(1):
            collector.collect(steps)
            if "buffer_size" in settings:
                for _ in range(updates):
                    algorithm.update(buffer, settings["batch_size"])
            else:
                algorithm.update(buffer, settings.get("batch_size"), settings.get("epochs", 1))
                collector.reset_buffer(keep_statistics=True)
            if not clock.mark(collector.collect_step, done * updates) or collector.collect_step >= job.steps:
                break


def _copies(table: dict[str, Any], threads: int | None) -> Any:
    if ":" in table["type"] or table["number"] < _MANY:
        return DummyVectorEnv([functools.partial(make_env, table)] * table["number"])
    import envpool

    return envpool.make_gymnasium(table["type"], num_envs=table["number"], num_threads=threads)


class _Network(nn.Module):
    """An encoder if observations are images, then the hidden layers. A critic's may also take an action."""

    def __init__(self, job: Job, env: Any, outputs: int, action_size: int = 0) -> None:
        super().__init__()
        settings, shape = job.config["algorithm"], env.observation_space.shape
        self.encoder, features = None, shape[0]
        if is_image(env.observation_space):
            self.encoder, channels, features = nn.Sequential(), shape[0], IMAGE_FEATURES
            for filters, size, stride in CONVOLUTIONS:
                self.encoder.extend([nn.Conv2d(channels, filters, size, stride), nn.ReLU()])
                channels = filters
            flat = self.encoder(torch.zeros(1, *shape)).numel()
            self.encoder.extend([nn.Flatten(), nn.Linear(flat, features), nn.ReLU()])
        self.head, widths = nn.Sequential(), [features + action_size, *settings["hidden"]]
        for pair in itertools.pairwise(widths):
            self.head.extend([nn.Linear(*pair), activation(settings)()])
        self.head.append(nn.Linear(widths[-1], outputs))

    def forward(self, obs: Any, act: Any = None) -> Any:
        features = torch.as_tensor(obs).float()
        if self.encoder:
            features = self.encoder(features / 255)
        return self.head(features if act is None else torch.cat([features, torch.as_tensor(act).float()], 1))


class _Actor(_Network):
    """Returns its outputs and no memory."""

    def forward(self, obs: Any, act: Any = None, **_: Any) -> Any:
        return self.finish(super().forward(obs)), None

    def finish(self, outputs: Any) -> Any:
        return outputs


class _GaussianActor(_Actor):
    def finish(self, outputs: Any) -> Any:
        mean, log_deviation = outputs.chunk(2, 1)
        return mean, log_deviation.clamp(-20, 2).exp()


def _shared(settings: dict[str, Any]) -> dict[str, Any]:
    return {"optim": AdamOptimizerFactory(lr=settings["learning_rate"]), "gamma": settings["gamma"]}


def _ppo(job: Job, env: Any) -> Any:
    settings = job.config["algorithm"]
    policy = ProbabilisticActorPolicy(
        actor=_Actor(job, env, int(env.action_space.n)),
        dist_fn=lambda logits: distributions.Categorical(logits=logits),
        action_space=env.action_space,
        action_scaling=False,
    )
    return PPO(
        policy=policy,
        critic=_Network(job, env, 1),
        eps_clip=settings["clip"],
        advantage_normalization=settings["normalize_advantages"],
        vf_coef=settings["value_weight"],
        ent_coef=settings["entropy_weight"],
        max_grad_norm=settings["max_grad_norm"] or None,
        gae_lambda=settings["gae_lambda"],
        max_batchsize=max(256, settings["batch_size"]),
        **_shared(settings),
    )


def _reinforce(job: Job, env: Any) -> Any:
    require(job.config["algorithm"], baseline=False, max_grad_norm=0)
    policy = ProbabilisticActorPolicy(
        actor=_GaussianActor(job, env, 2 * env.action_space.shape[0]),
        dist_fn=lambda pair: distributions.Independent(distributions.Normal(*pair), 1),
        action_space=env.action_space,
    )
    return Reinforce(policy=policy, **_shared(job.config["algorithm"]))


def _dqn(job: Job, env: Any) -> Any:
    settings = job.config["algorithm"]
    model, epsilon = _Actor(job, env, int(env.action_space.n)), settings["epsilon"]["end"]
    return DQN(
        policy=DiscreteQLearningPolicy(model=model, action_space=env.action_space, eps_training=epsilon),
        target_update_freq=_updates_between_targets(settings),
        is_double=settings["double"],
        huber_loss_delta=1.0,
        **_shared(settings),
    )


def _c51(job: Job, env: Any) -> Any:
    settings, actions = job.config["algorithm"], int(env.action_space.n)
    require(settings, double=True, max_grad_norm=0)
    model, atoms = _Actor(job, env, actions * settings["atoms"]), settings["atoms"]
    model.head.extend([nn.Unflatten(1, (actions, atoms)), nn.Softmax(2)])
    support = {"num_atoms": atoms, "v_min": 0, "v_max": 1 / (1 - settings["gamma"])}
    policy = C51Policy(model=model, action_space=env.action_space, eps_training=settings["epsilon"]["end"], **support)
    return C51(policy=policy, target_update_freq=_updates_between_targets(settings), **_shared(settings))


def _updates_between_targets(settings: dict[str, Any]) -> int:
    require(settings, tau=1)
    return max(1, settings["target_every"] * settings["gradient_steps"] // settings["train_every"])


def _sac(job: Job, env: Any) -> Any:
    settings, size = job.config["algorithm"], env.action_space.shape[0]
    require(settings, max_grad_norm=0)
    optimiser = AdamOptimizerFactory(lr=settings["learning_rate"])
    return SAC(
        policy=SACPolicy(actor=_GaussianActor(job, env, 2 * size), action_space=env.action_space),
        policy_optim=optimiser,
        critic=_Network(job, env, 1, size),
        critic_optim=optimiser,
        critic2=_Network(job, env, 1, size),
        alpha=AutoAlpha(-size, 0.0, optimiser),
        tau=settings["tau"],
        gamma=settings["gamma"],
    )


if __name__ == "__main__":
    compete(train, ["tianshou", "torch", "envpool"])
