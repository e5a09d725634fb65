"""The one builder: from an `algorithm_config` to live parts."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from msrl_core import state
from msrl_core.adoption import declare_part
from msrl_core.agent.trained import TrainedAgent
from msrl_core.arrays import Array
from msrl_core.authorship import is_library
from msrl_core.config.run import find_environment
from msrl_core.core.networks import PolicyState, build_engine, build_networks, is_apart, trained_agent
from msrl_core.core.sections import check_sections, named_buffers
from msrl_core.deployment import Deployment, resolve_deployment
from msrl_core.discovery import installed_registry
from msrl_core.engine import mindspore_lock
from msrl_core.environment.build import build_environment, refuse_own_statistics
from msrl_core.errors import InputError, suggest
from msrl_core.process import mindspore_settings
from msrl_core.progress import Progress
from msrl_core.seeding import derive_seed
from msrl_core.state import State
from msrl_core.tracking import KEY, Tracker
from msrl_core.walk import members


class MSRL:
    """Builds an algorithm's parts and connects them. docs/extending.md describes `alg_config`, which is not changed.

    With a `deploy_config`, collection runs on workers, as docs/clusters.md describes.

    Attributes:
        actors: The actor, or a list if there are several.
        agent: The agents of an `agent` section, or an empty list. With several, `policy_and_network`, `actors` and
            `learner` are lists too.
        collect_environment: The environment, or a list with one for each actor if they do not `share_env`.
        buffers: The buffer, a list or dict if there are several, or None.
        progress: The counters of steps, episodes and updates.
    """

    def __init__(
        self, alg_config: Mapping[str, Any], deploy_config: Mapping[str, Any] | Deployment | None = None
    ) -> None:
        self._deployment = resolve_deployment(deploy_config) if deploy_config else None
        self.init(alg_config)

    def init(self, config: Mapping[str, Any]) -> None:
        """Build the buffer, the environments, the networks, the actor and the learner, in that order."""
        check_sections(config)
        if self._deployment:
            _check_deployable(config, self._deployment)
        self._registry, self._seed = installed_registry(), config.get("seed")
        self.progress, self.info_keys = Progress(), tuple(config.get("log_info", ()))
        with ExitStack() as self._open:
            self.buffers: Any = self._build_buffers(config.get("replay_buffer"))
            self.num_actors: int = config["actor"].get("number", 1)
            copies = range(1 if config["actor"].get("share_env", True) else self.num_actors)
            collecting = [self._build_environment(config, "collect_environment", index) for index in copies]
            self._first_environment, self.collect_environment = collecting[0], _one_or_list(collecting)
            self.eval_environment = self._build_environment(config, "eval_environment")
            self.num_collect_env: int = getattr(self._first_environment, "number", 1)
            with mindspore_lock:
                self.engine = build_engine(config.get("engine", "auto"), self._registry)
            with mindspore_lock, mindspore_settings():
                self._build_agents(config)
            if self._deployment:
                self.actors = self._deployment.actor(self)
            self._start_tracking(collecting)
            self._open = self._open.pop_all()
        if not isinstance(self.actors, list):
            self.agent_act, self.agent_get_action = self.actors.act, self.actors.get_action
        if self.buffers is not None and not isinstance(self.buffers, list | dict):
            self.replay_buffer_insert, self.replay_buffer_sample = self.buffers.insert, self.buffers.sample
            self.replay_buffer_reset, self.replay_buffer_full = self.buffers.reset, self.buffers.full
            self.sample_buffer = self.buffers.sample

    def seed(self, purpose: str) -> int:
        """Return the seed for one purpose, derived from the config's."""
        return derive_seed(self._seed, purpose)

    def agent_learn(self, experience: Any) -> Any:
        """Have the learner learn from `experience`, and count the update."""
        if len(self.agent) > 1:
            raise InputError("Each agent has its own learner. Call msrl.agent[index].learn instead.")
        self.progress.updates += 1
        return self.learner.learn(experience)

    def get_replay_buffer(self) -> Any:
        """Return the buffer, or None if there is none."""
        return self.buffers

    def get_replay_buffer_elements(
        self, transpose: bool = False, shape: tuple[int, ...] | None = None
    ) -> tuple[Array, ...]:
        """Return each field's whole storage, unused rows included; with `transpose`, its axes in the order `shape`."""
        if not hasattr(self.buffers, "storage"):
            raise InputError("There is no single replay buffer. With several, read the `storage` of each in `buffers`.")
        if transpose and shape is None:
            raise InputError("transpose=True needs `shape`. Give the order of the axes, such as (1, 0, 2).")
        return tuple(field.transpose(shape) if transpose else field for field in self.buffers.storage)

    def trained_agent(self) -> TrainedAgent:
        """Return an agent that acts with the weights being trained."""
        if len(self.agent) > 1:
            raise InputError("Several agents have no one policy to evaluate. Give the Trainer its own `evaluate`.")
        return trained_agent(self.policy_and_network, self._first_environment.spaces, self.engine)

    def policy_parts(self) -> Mapping[str, Any]:
        """Name the state of the networks and policies."""
        return self._policy.parts()

    def training_parts(self, **more: Any) -> dict[str, Any]:
        """Name all other state, and `more`, in the order in which it must be restored."""
        shared = {"progress": self.progress, "environment": self.collect_environment, "engine": self.engine}
        return _stateful(shared | self._roles()) | more | {KEY: self._tracker}

    def track(self, name: str, part: Any, *, named: bool = False) -> None:
        """Save with `training_parts` what `part` holds, and how it changes from now on.

        A part that is `named` there too is restored by that name, and only the rest of it is saved here.
        """
        if not self._tracker.tracks(name, part):
            declare_part(type(part))
            self._tracker.track(name, part, lambda: _stateful(part) if named else None)
            if named and not is_library(type(part)):  # it may well draw from the global generators
                self._tracker.track("numpy.random", np.random.mtrand._rand)
                self._tracker.track("random", random._inst)

    def restore_tracked(self, training: State, prefix: str) -> None:
        """Restore the parts whose names begin with `prefix`, which were tracked after the rest had been restored."""
        self._tracker.restore_state(state.section(training, KEY), prefix)

    @property
    def has_own_parts(self) -> bool:
        """Whether anything in the networks, or in a tracked part, is a user's code."""
        return self._policy.tracker.has_users_code or self._tracker.has_users_code

    def close(self) -> None:
        """Close the environments."""
        self._open.close()

    def _roles(self) -> dict[str, Any]:
        return {"buffer": self.buffers, "actor": self.actors, "learner": self.learner, "agent": self.agent}

    def _start_tracking(self, collecting: Sequence[Any]) -> None:
        apart = {id(part) for part in (self, *collecting, self.eval_environment)}
        restorable = getattr(self._first_environment, "restorable", False)
        self._tracker = Tracker(
            lambda item: id(item) in apart or is_apart(item),
            policy=self._policy.tracker,
            repeated=() if restorable else ("reset", "restart"),
        )
        for name, part in _flat(self._roles()):
            self.track(name, part, named=True)

    def _shared(self, purpose: str) -> dict[str, Any]:
        env = self._first_environment
        return {
            "spaces": env.spaces,
            "environment_config": env.config,
            "engine": self.engine,
            "seed": self.seed(purpose),
        }

    def _build_buffers(self, section: Mapping[str, Any] | None, name: str = "buffer") -> Any:
        if section is None:
            return None
        if named := named_buffers(section):
            return {key: self._build_buffers(inner, f"buffer {key}") for key, inner in named.items()}
        params = {"sample_size": 1, **(section.get("params") or {}), **section}
        if missing := [key for key in ("capacity", "data_shape", "data_type") if key not in params]:
            raise InputError(f"replay_buffer has no {missing[0]!r}. It needs capacity, data_shape and data_type.")
        layout = [params[key] for key in ("sample_size", "capacity", "data_shape", "data_type")]
        own = {k: v for k, v in (section.get("params") or {}).items() if k not in ("sample_size", "capacity")}
        cls = self._registry.find("buffer", section["type"]).load()
        seeds = [self.seed(f"{name}{index}") for index in range(section.get("number", 1))]
        if not hasattr(cls, "from_config"):  # It is no Buffer, so it is called as MindSpore RL calls it.
            named = dict(zip(("sample_size", "capacity", "shapes", "types"), layout, strict=True))
            return _one_or_list([cls(**named, **own) for _ in seeds])
        return _one_or_list([cls.from_config(*layout, **{"seed": seed, **own}) for seed in seeds])

    def _build_environment(self, config: Mapping[str, Any], name: str, actor: int = 0) -> Any:
        env = config[name]
        if isinstance(env, Mapping):
            entry, env_name = find_environment(env["type"], self._registry)
            cls = entry.load()
            named = {} if env_name is cls else {"name": env_name}
            params = {**named, "seed": env.get("seed", self.seed(name)), **(env.get("params") or {})}
            section = {**env, "type": cls, "params": params}
            if self._deployment and name == "collect_environment":
                env = self._deployment.environment({**config, name: section})
            else:
                env = build_environment(section, actor * env.get("number", 1))
                if name == "eval_environment":
                    refuse_own_statistics(env)
        elif actor:
            raise InputError(f"With share_env=False each actor gets its own {name}. Give a section, not an instance.")
        if env is not None:
            self._open.callback(env.close)
        return env

    def _build_agents(self, config: Mapping[str, Any]) -> None:
        if self.engine:
            self.engine.seed = self.seed("engine")
        self._policy = PolicyState(config["policy_and_network"], self._first_environment.config)
        section = config.get("agent") or {}
        agents = [self._build_agent_parts(config, index) for index in range(section.get("number", 1))]
        self.policy_and_network, self.actors, self.learner = map(_one_or_list, zip(*agents, strict=True))
        self.agent: list[Any] = []
        if section:
            cls = declare_part(self._registry.find("agent", section["type"]).load())
            self.agent += [cls(actor, learner) for _, actor, learner in agents]

    def _build_agent_parts(self, config: Mapping[str, Any], agent: int) -> tuple[Any, Any, Any]:
        """Return a `policy_and_network`, and the actors and the learner that use it."""
        whose = f" of agent {agent}" if agent else ""
        shared = self._shared(f"policy_and_network{whose}")
        networks = build_networks(config["policy_and_network"], shared, self._registry)
        self._policy.add(networks, agent)
        ids = [()] if self.num_actors == 1 else [(index,) for index in range(self.num_actors)]
        actors = [self._build_role("actor", config["actor"], networks, whose, *id_) for id_ in ids]
        learner = self._build_role("learner", config["learner"], networks, whose)
        if self._policy.tracker.has_users_code:
            self._policy.add(networks, agent)  # with what the actors and the learner have put there
        return networks, _one_or_list(actors), learner

    def _build_role(self, kind: str, section: Mapping[str, Any], networks: Any, whose: str, *index: int) -> Any:
        params = self._shared(f"{kind}{index}{whose}") | {
            "policy_and_network": networks,
            "collect_environment": self.collect_environment,
            "eval_environment": self.eval_environment,
            "replay_buffer": self.buffers,
            "progress": self.progress,
            "log_info": self.info_keys,
        }
        for name in (*(section.get("policies") or ()), *(section.get("networks") or ())):
            if not hasattr(networks, name):
                raise InputError(
                    f"The {kind} asks for {name!r}, which policy_and_network lacks. {suggest(name, vars(networks))}"
                )
            params[name] = getattr(networks, name)
        cls = declare_part(self._registry.find(kind, section["type"]).load())
        return cls(params | dict(section.get("params") or {}), *index)


def _check_deployable(config: Mapping[str, Any], deployment: Deployment) -> None:
    if not isinstance(config["collect_environment"], Mapping):
        raise InputError("Workers build their own collect_environment. Give a section, not an instance.")
    if not config["actor"].get("share_env", True):
        raise InputError("Workers share out one collect_environment. Leave share_env out, or deploy_config.")
    deployment.check(config)


def _stateful(parts: Any) -> Any:
    """Return a nest of lists and dicts as dicts, with None for each part that cannot be saved."""
    if isinstance(parts, list | dict):
        return {
            str(key): _stateful(part) for key, part in (parts.items() if isinstance(parts, dict) else enumerate(parts))
        }
    return parts if hasattr(parts, "save_state") else None


def _flat(parts: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the parts in a nest of lists and dicts, each with its path."""
    if isinstance(parts, list | dict):
        for key, part in members(parts).items():
            yield from _flat(part, f"{name}.{key}" if name else key)
    elif parts is not None:
        yield name, parts


def _one_or_list(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else list(parts)
