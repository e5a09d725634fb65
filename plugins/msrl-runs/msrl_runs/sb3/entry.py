"""Translates one entry of an RL Zoo file into a config."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from msrl_core import InputError
from msrl_runs.config.layers import Table
from msrl_runs.sb3.defaults import ARGUMENTS, NETWORKS
from msrl_runs.sb3.literals import Code, read_table
from msrl_runs.sb3.names import setting_for

_COPIED = """
    learning_rate gamma gae_lambda batch_size max_grad_norm n_steps n_epochs clip_range vf_coef normalize_advantage
    target_kl buffer_size learning_starts tau target_update_interval policy_delay target_policy_noise target_noise_clip
    top_quantiles_to_drop_per_net
"""
"""The arguments whose values mean the same here."""
_WITHOUT_EFFECT = {
    "clip_range_vf": None,
    "target_update_interval": 1,
    "use_sde": False,
    "optimize_memory_usage": False,
    "online_sampling": True,
    "vec_env_wrapper": None,
    "policy_kwargs.enable_critic_lstm": True,
    "policy_kwargs.n_lstm_layers": 1,
    "policy_kwargs.normalize_images": True,
}
"""The values at which what has no setting is as in msrl."""
_ACTIVATIONS = {name: name for name in ("relu", "tanh", "elu", "gelu", "silu", "mish", "selu", "relu6", "sigmoid")}
_ACTIVATIONS |= {"softsign": "softsign", "leakyrelu": "leaky-relu"}
_OPTIMIZERS = {"Adam": "adam", "AdamW": "adamw", "SGD": "sgd", "RMSpropTFLike": "rmsprop"}
_LONGER_THAN_AN_EPISODE = 1_000_000
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}  # the Zoo reads YAML 1.1


class Translation:
    """The config for an entry, where SB3's defaults fill in what the entry leaves out.

    Args:
        kind: The algorithm's name in the Zoo: a key of `ARGUMENTS`.
        settings: The names of the settings that msrl's algorithm has.

    Attributes:
        config: All but the algorithm's and the environment's `type`.
        left_out: Each part of the entry that the config does not express, as `key=value`.
    """

    def __init__(self, kind: str, entry: Mapping[str, Any], settings: Collection[str]) -> None:
        given = {
            key: _SWITCHES.get(value.lower(), value) if type(value) is str else value for key, value in entry.items()
        }
        self._kind, self._settings, self._rest = kind, settings, ARGUMENTS[kind] | given
        for table in ("policy_kwargs", "replay_buffer_kwargs"):
            inner = read_table(table, self._rest.pop(table, None))
            self._rest |= {f"{table}.{key}": value for key, value in inner.items()}
        self._algorithm, self._env = dict(NETWORKS[kind]), dict[str, Any]()
        self.config: Table = {"algorithm": self._algorithm, "env": self._env, "preset": False}
        self.left_out: list[str] = []
        self._translate_run()
        self._translate_wrappers()
        self._translate_normalization()
        self._translate_policy()
        self._translate_optimizer()
        self._translate_entropy()
        self._translate_sde()
        self._translate_hindsight()
        self._translate_exploration()
        self._translate_update_ratio()
        self._copy_the_same()
        self._translate_memory()
        for key, value in self._rest.items():
            if key not in _WITHOUT_EFFECT or value != _WITHOUT_EFFECT[key]:
                self._leave_out(key, value)

    def _leave_out(self, key: str, value: Any, instead: str = "") -> None:
        self.left_out.append(f"{key}={value!r:.120}" + (f" ({instead})" if instead else ""))

    def _translate_run(self) -> None:
        take = self._rest.pop
        self._env["number"] = _count("n_envs", take("n_envs", 1))
        self.config |= {
            own: take(key) for key, own in (("n_timesteps", "steps"), ("seed", "seed")) if key in self._rest
        }
        if kwargs := read_table("env_kwargs", take("env_kwargs", None)):
            self._env["kwargs"] = _plain("env_kwargs", kwargs)
        if "monitor_kwargs" in self._rest:
            monitor = read_table("monitor_kwargs", take("monitor_kwargs"))
            self.config["log_info"] = _plain("monitor_kwargs", monitor.pop("info_keywords", []))
            self._rest |= {f"monitor_kwargs.{key}": value for key, value in monitor.items()}

    def _translate_wrappers(self) -> None:
        given, stack = self._rest.pop("env_wrapper", None) or [], self._rest.pop("frame_stack", None)
        wrappers = []
        for wrapper in given if isinstance(given, list) else [given]:
            path, arguments = next(iter(wrapper.items())) if isinstance(wrapper, dict) and wrapper else (wrapper, {})
            if not (isinstance(path, str) and "." in path) or (isinstance(wrapper, dict) and len(wrapper) > 1):
                raise InputError(
                    f"env_wrapper holds {wrapper!r:.200}. Give package.Class, with arguments indented below."
                )
            arguments = read_table(path, arguments)
            if path == "stable_baselines3.common.atari_wrappers.AtariWrapper":  # msrl preprocesses Atari by default
                self._env["episodic_life"] = arguments.pop("terminal_on_life_loss", True)
                self._algorithm["clip_rewards"] = arguments.pop("clip_reward", True)
                self._rest |= {f"AtariWrapper.{key}": value for key, value in arguments.items()}
                if stack != 4:
                    self._leave_out("frame_stack", stack, "Atari has a stack of 4")
                stack = None
            else:
                wrappers.append({"type": ":".join(path.rsplit(".", 1)), **_plain(path, arguments)})
        if stack is not None:
            size = _count("frame_stack", stack)
            wrappers.append(
                {"type": "gymnasium.wrappers:FrameStackObservation", "stack_size": size, "padding_type": "zero"}
            )
        if wrappers:
            self._env["wrappers"] = wrappers

    def _translate_normalization(self) -> None:
        given = self._rest.pop("normalize", False) or False
        options = {} if isinstance(given, bool) else read_table("normalize", given)
        for key in ("norm_obs", "norm_reward"):
            self._set(key, options.pop(key, given is not False))
        self._rest |= {f"normalize.{key}": value for key, value in options.items()}

    def _translate_policy(self) -> None:
        rest, on_policy = self._rest, "rollout" in self._settings
        policy, memory = rest.pop("policy", "MlpPolicy"), "(Lstm)?" * (self._kind == "ppo_lstm")
        if not (match := re.fullmatch(rf"(Mlp|Cnn|MultiInput){memory}Policy", str(policy))):
            self._leave_out("policy", policy, "see algorithm.network and algorithm.memory")
        elif match[1] == "Cnn":
            self._algorithm["hidden"] = [] if on_policy or "epsilon" in self._settings else [256, 256]
            self._algorithm |= {"share_encoder": True} if on_policy else {}
        if (layers := rest.pop("policy_kwargs.net_arch", None)) is not None:
            self._translate_layers(layers)
        activation = rest.get("policy_kwargs.activation_fn")
        if name := _ACTIVATIONS.get(_class_name(activation).lower()):
            self._algorithm["activation"] = name
            del rest["policy_kwargs.activation_fn"]
        if "policy_kwargs.share_features_extractor" in rest and "share_encoder" in self._settings:
            self._set("share_features_extractor", rest.pop("policy_kwargs.share_features_extractor"))
        for key in ("n_critics", "n_quantiles", "renorm_warmup_steps"):
            if f"policy_kwargs.{key}" in rest and setting_for(key, self._settings):
                self._set(key, rest.pop(f"policy_kwargs.{key}"))
        same = {"ortho_init": on_policy, "n_critics": 1 if self._kind == "ddpg" else 2}
        for key, value in same.items():
            if rest.get(f"policy_kwargs.{key}") == value:
                del rest[f"policy_kwargs.{key}"]

    def _translate_layers(self, given: Any) -> None:
        layers = given[0] if isinstance(given, list) and len(given) == 1 and isinstance(given[0], dict) else given
        actor = layers.get("pi", []) if isinstance(layers, dict) else layers
        if not (isinstance(actor, list) and all(type(width) is int for width in actor)):
            raise InputError(f"net_arch is {given!r:.200}. Give widths, as in [64, 64] or dict(pi=[64], vf=[64]).")
        self._algorithm["hidden"] = actor
        critic = layers.get("vf", layers.get("qf", [])) if isinstance(layers, dict) else actor
        if "critic_hidden" in self._settings:
            self._algorithm["critic_hidden"] = None if critic == actor else _plain("net_arch", critic)
        elif critic != actor:
            self._leave_out("the critic's net_arch", critic, f"it uses the actor's widths, {actor}")

    def _translate_optimizer(self) -> None:
        rest = self._rest
        if "policy_kwargs.optimizer_class" in rest:
            if not (name := _OPTIMIZERS.get(_class_name(rest["policy_kwargs.optimizer_class"]))):
                return
            del rest["policy_kwargs.optimizer_class"]
            optimizer: Table = {"type": name}
        elif self._kind == "a2c" and rest.pop("use_rms_prop", True):
            # PyTorch adds eps after the root, and msrl under it.
            optimizer = {
                "type": "rmsprop",
                "eps": round(_number("rms_prop_eps", rest.pop("rms_prop_eps", 1e-5)) ** 2, 20),
            }
        else:
            optimizer = {"type": "adam"}
            if self._kind == "qrdqn":
                optimizer["eps"] = 0.01 / _count("batch_size", rest["batch_size"])
        if self._kind == "crossq" and "adam" in optimizer["type"] and "policy_kwargs.optimizer_kwargs" not in rest:
            optimizer["beta1"] = 0.5
        arguments = read_table("optimizer_kwargs", rest.pop("policy_kwargs.optimizer_kwargs", None))
        for key, own in (
            ("eps", "eps"),
            ("weight_decay", "weight_decay"),
            ("momentum", "momentum"),
            ("alpha", "decay"),
        ):
            if key in arguments:
                optimizer[own] = _number(key, arguments.pop(key))
        rest |= {f"optimizer_kwargs.{key}": value for key, value in arguments.items()}
        self._algorithm["optimizer"] = optimizer if len(optimizer) > 1 else optimizer["type"]

    def _translate_entropy(self) -> None:
        rest = self._rest
        if "temperature" in self._settings:
            learned = re.fullmatch(r"auto(?:_(.+))?", str(weight := rest.pop("ent_coef")))
            self._algorithm["learn_temperature"] = bool(learned)
            self._algorithm["temperature"] = _number("ent_coef", learned[1] or 1.0 if learned else weight)
            if (target := rest.pop("target_entropy", "auto")) != "auto":
                self._algorithm["target_entropy"] = target
        elif "entropy_weight" in self._settings:
            self._set("ent_coef", rest.pop("ent_coef"))

    def _translate_sde(self) -> None:
        rest, on_policy = self._rest, "rollout" in self._settings
        if on_policy and "policy_kwargs.log_std_init" in rest:
            self._set("log_std_init", rest.pop("policy_kwargs.log_std_init"))
        if rest.get("use_sde") is not True or "sde" not in self._settings:
            return
        self._set("use_sde", rest.pop("use_sde"))
        self._algorithm.setdefault("log_std", rest.pop("policy_kwargs.log_std_init", 0.0 if on_policy else -3.0))
        if (every := rest.pop("sde_sample_freq", -1)) == -1:  # once for each rollout
            period, unit = (rest["n_steps"], "step") if on_policy else _train_frequency(rest["train_freq"])
            every = period if unit == "step" else _LONGER_THAN_AN_EPISODE
        self._set("sde_sample_freq", every)
        if not on_policy and rest.pop("use_sde_at_warmup", False):
            self._algorithm["warm_up"] = "policy"

    def _translate_hindsight(self) -> None:
        """The Zoo's older her.yml has the buffer's arguments beside the algorithm's."""
        rest = self._rest
        named = _class_name(rest.get("replay_buffer_class")) == "HerReplayBuffer"
        if "hindsight" not in self._settings or not (named or "goal_selection_strategy" in rest):
            return
        if named:
            del rest["replay_buffer_class"]

        def take(key: str, default: Any) -> Any:
            return _plain(key, rest.pop(f"replay_buffer_kwargs.{key}" if named else key, default))

        goals = _count("n_sampled_goal", take("n_sampled_goal", 4))
        hindsight = {"strategy": take("goal_selection_strategy", "future"), "share": goals / (goals + 1)}
        self._algorithm["hindsight"] = hindsight | ({"keep_info": True} if take("copy_info_dict", False) else {})

    def _translate_exploration(self) -> None:
        take = self._rest.pop
        if "epsilon" in self._settings:
            keys = {
                "start": "exploration_initial_eps",
                "end": "exploration_final_eps",
                "fraction": "exploration_fraction",
            }
            self._algorithm["epsilon"] = {own: take(key) for own, key in keys.items()}
        if "noise_scale" in self._settings:
            if (noise := take("noise_type", None)) is None:
                self._algorithm["noise_scale"] = 0.0
            else:
                self._algorithm["noise"] = "gaussian" if "normal" in str(noise) else noise
                self._algorithm["noise_scale"] = _number("noise_std", take("noise_std", None))

    def _translate_update_ratio(self) -> None:
        """SB3 counts `train_freq` in steps of each copy, and takes -1 gradient steps for one for each transition."""
        if "train_every" not in self._settings:
            return
        given, updates = self._rest.pop("train_freq"), self._rest.pop("gradient_steps")
        period, unit = _train_frequency(given)
        if unit == "step":
            every = _count("train_freq", period) * self._env["number"]
        elif updates == -1:
            every = 1
            self._leave_out("train_freq", given, "the same number of updates is made, one after each step")
        else:
            raise InputError(f"train_freq is {given!r:.80}, but msrl updates by steps. Give it as a number of steps.")
        self._algorithm |= {"train_every": every, "gradient_steps": every if updates == -1 else updates}

    def _copy_the_same(self) -> None:
        for key in _COPIED.split():
            if key in self._rest and setting_for(key, self._settings):
                value = self._rest.pop(key)
                linear = isinstance(value, str) and value.startswith("lin_")
                self._set(key, {"start": _number(key, str(value).removeprefix("lin_"))} if linear else value)

    def _translate_memory(self) -> None:
        if self._kind == "ppo_lstm":
            self._algorithm["memory"] = {"type": "lstm", "width": self._rest.pop("policy_kwargs.lstm_hidden_size", 256)}
            lengths = _count("n_steps", self._algorithm["rollout"]), _count("batch_size", self._algorithm["batch_size"])
            self._algorithm["sequence"] = math.gcd(*lengths)

    def _set(self, key: str, value: Any) -> None:
        self._algorithm[setting_for(key, self._settings) or key] = _plain(key, value)


def _train_frequency(given: Any) -> tuple[Any, Any]:
    """Return the count and the unit of SB3's `train_freq`."""
    return (given[0], given[1]) if isinstance(given, list) and len(given) == 2 else (given, "step")


def _class_name(value: Any) -> str:
    """Return the last part of a dotted name, such as `nn.ReLU`, or nothing for any other value."""
    text = value.text if isinstance(value, Code) else value
    return text.rpartition(".")[2] if isinstance(text, str) and re.fullmatch(r"[\w.]+", text) else ""


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, Code):
        raise InputError(f"{key} holds the code {value!r:.120}, and msrl runs none. Write its value.")
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _plain(key, member)
    return value


def _number(key: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{key} has {value!r:.80} where a number should be. Give one.") from None


def _count(key: str, value: Any) -> int:
    if not ((number := _number(key, value)).is_integer() and number > 0):
        raise InputError(f"{key} is {value!r:.80}. Give a whole number above 0.")
    return int(number)
