"""The one builder: from an `algorithm_config` to live parts. `load` builds its networks here too."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from msrl_core.arrays import Array
from msrl_core.core.sections import check_sections, named_buffers
from msrl_core.deployment import Deployment, resolve_deployment
from msrl_core.discovery import backend, installed_registry
from msrl_core.engine import Engine, seed_weights
from msrl_core.environment import Space
from msrl_core.environment.build import build_environment, find_environment, refuse_own_statistics
from msrl_core.environment.randomness import GlobalRandom
from msrl_core.errors import InputError, suggest
from msrl_core.imports import mindspore_lock
from msrl_core.progress import Progress
from msrl_core.registry import Registry
from msrl_core.seeding import derive_seed
from msrl_core.state import StateTracker


class MSRL:
    """Builds and connects the parts of an algorithm from `alg_config`, which docs/extending.md describes.

    Attributes:
        actors: The actor, or a list if there are several.
        agent: The agents of an `agent` section, or an empty list. With several, `policy_and_network`, `actors` and
            `learner` are lists too.
        collect_environment: The environment, or a list with one for each actor if they do not `share_env`.
        buffers: The buffer, a list or dict if there are several, or None.
        deployment: What a `deploy_config` names, as docs/clusters.md describes, or None.
        progress: The counters of steps, episodes and updates.
        tracker: Knows what a checkpoint of these parts holds.
    """

    def __init__(
        self, alg_config: Mapping[str, Any], deploy_config: Mapping[str, Any] | Deployment | None = None
    ) -> None:
        self.deployment = resolve_deployment(deploy_config) if deploy_config else None
        self.trainer_params: Mapping[str, Any] = {}
        self.init(alg_config)

    def init(self, config: Mapping[str, Any]) -> None:
        """Build the buffer, the environments, the networks, the actor and the learner, in that order."""
        check_sections(config)
        if self.deployment:
            _check_deployable(config, self.deployment)
        self._registry, self._seed = installed_registry(), config.get("seed")
        self.progress, self.info_keys = Progress(), tuple(config.get("log_info", ()))
        self._data = {"data": config.get("data"), "held_out": config.get("held_out", 0.0)}
        with ExitStack() as self._open:
            self.buffers: Any = self._build_buffers(config.get("replay_buffer"))
            self.num_actors: int = config["actor"].get("number", 1)
            copies = range(1 if config["actor"].get("share_env", True) else self.num_actors)
            collecting = [self._build_environment(config, "collect_environment", index) for index in copies]
            self.first_environment, self.collect_environment = collecting[0], _one_or_list(collecting)
            self.eval_environment = self._build_environment(config, "eval_environment")
            self.num_collect_env: int = getattr(self.first_environment, "number", 1)
            with mindspore_lock:
                self.engine = build_engine(config.get("engine", "auto"), self._registry)
            with mindspore_lock, self.engine_context():
                self._build_agents(config)
            if self.deployment:
                self.actors = self.deployment.actor(self)
            self.tracker.add_roles()
            self._open = self._open.pop_all()
        if not isinstance(self.actors, list):
            self.agent_act, self.agent_get_action = self.actors.act, self.actors.get_action
        if self.buffers is not None and not isinstance(self.buffers, list | dict):
            self.replay_buffer_insert, self.replay_buffer_sample = self.buffers.insert, self.buffers.sample
            self.replay_buffer_reset, self.replay_buffer_full = self.buffers.reset, self.buffers.full
            self.sample_buffer = self.buffers.sample

    def build_trainer(self, class_type: Any, params: Mapping[str, Any]) -> Any:
        """Return the trainer with this class or registered name, and keep its `params` as `trainer_params`."""
        if class_type is None:
            raise InputError("There is no trainer. Pass its class as class_type, or add a `trainer` section.")
        self.trainer_params = params
        cls = self.tracker.declare(self._registry.find("trainer", class_type).load())
        return cls(self, params) if params else cls(self)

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
        """Return the buffer, if there is any."""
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

    def engine_context(self) -> AbstractContextManager[None]:
        """Return the context in which the networks are built and trained."""
        return self.engine.context() if self.engine else nullcontext()

    def close(self) -> None:
        """Close the environments."""
        self._open.close()

    def _shared(self, purpose: str) -> dict[str, Any]:
        env = self.first_environment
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
            if self.deployment and name == "collect_environment":
                env = self.deployment.environment({**config, name: section})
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
        self.tracker = StateTracker.installed()(self)
        section = config.get("agent") or {}
        agents = [self._build_agent_parts(config, index) for index in range(section.get("number", 1))]
        self.policy_and_network, self.actors, self.learner = map(_one_or_list, zip(*agents, strict=True))
        self.agent: list[Any] = []
        if section:
            cls = self.tracker.declare(self._registry.find("agent", section["type"]).load())
            self.agent = [cls(actor, learner) for _, actor, learner in agents]

    def _build_agent_parts(self, config: Mapping[str, Any], agent: int) -> tuple[Any, Any, Any]:
        """Return a `policy_and_network`, and the actors and the learner that use it."""
        whose = f" of agent {agent}" if agent else ""
        shared = self._shared(f"policy_and_network{whose}")
        networks = build_networks(config["policy_and_network"], shared, self._registry)
        self.tracker.add_networks(networks, config["policy_and_network"], agent)
        ids = [()] if self.num_actors == 1 else [(index,) for index in range(self.num_actors)]
        actors = [self._build_role("actor", config["actor"], networks, whose, *id_) for id_ in ids]
        learner = self._build_role("learner", config["learner"], networks, whose)
        self.tracker.add_networks(networks, config["policy_and_network"], agent)  # with what the roles have put there
        return networks, _one_or_list(actors), learner

    def _build_role(self, kind: str, section: Mapping[str, Any], networks: Any, whose: str, *index: int) -> Any:
        params = self._shared(f"{kind}{index}{whose}") | {
            "policy_and_network": networks,
            "collect_environment": self.collect_environment,
            "eval_environment": self.eval_environment,
            "replay_buffer": self.buffers,
            "progress": self.progress,
            "log_info": self.info_keys,
            **self._data,
        }
        for name in (*(section.get("policies") or ()), *(section.get("networks") or ())):
            if not hasattr(networks, name):
                raise InputError(
                    f"The {kind} asks for {name!r}, which policy_and_network lacks. {suggest(name, vars(networks))}"
                )
            params[name] = getattr(networks, name)
        cls = self.tracker.declare(self._registry.find(kind, section["type"]).load())
        return cls(params | dict(section.get("params") or {}), *index)


class _NoEngine(Engine):
    name = "none"

    def bind(self, *arguments: Any, **options: Any) -> Any:
        return backend("engine")  # which raises the error that says what to install


def build_engine(name: Any, registry: Registry) -> Engine | None:
    """Return the named engine. `auto` is the installed one with the highest `priority`, if there is any."""
    if str(name).lower() == "auto":
        engines = [entry.load() for entry in registry.defaults("engine")]
        return max(engines, key=lambda engine: engine.priority)() if engines else _NoEngine()
    return None if name is None else registry.find("engine", name).load()()


def build_networks(section: Mapping[str, Any], shared: Mapping[str, Any], registry: Registry) -> Any:
    """Build a `policy_and_network` section. `shared` holds `spaces`, `engine`, `seed` and `environment_config`."""
    params, spaces = {**shared, **(section.get("params") or {})}, shared["spaces"]
    if isinstance(spaces.observation, Space) and spaces.observation.shape and not params.get("state_space_dim"):
        params["state_space_dim"] = spaces.observation.shape[-1]
    if not params.get("action_space_dim"):
        params["action_space_dim"] = spaces.action.num_values
    cls = StateTracker.installed().declare(registry.find("policy", section["type"]).load())
    if shared["engine"]:
        seed_weights(shared["seed"])
    return GlobalRandom(shared["seed"]).call(cls, params)  # it may draw weights from `np.random`


def _check_deployable(config: Mapping[str, Any], deployment: Deployment) -> None:
    if not isinstance(config["collect_environment"], Mapping):
        raise InputError("Workers build their own collect_environment. Give a section, not an instance.")
    if not config["actor"].get("share_env", True):
        raise InputError("Workers share out one collect_environment. Leave share_env out, or deploy_config.")
    deployment.check(config)


def _one_or_list(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else list(parts)
