"""Checks the shape of an `algorithm_config`."""

import numbers
from collections.abc import Mapping
from typing import Any

from msrl_core.environment import Environment
from msrl_core.errors import InputError, suggest

_ENVIRONMENT = ("type", "params", "number", "num_parallel", "timeout", "seed", "wrappers", "attributes")
_REQUIRED = {
    "actor": ("type", "params", "number", "policies", "networks", "pass_environment", "share_env"),
    "learner": ("type", "params", "number", "networks"),
    "policy_and_network": ("type", "params"),
    "collect_environment": _ENVIRONMENT,
    "eval_environment": _ENVIRONMENT,
}
_OPTIONAL = {
    "replay_buffer": ("type", "params", "number", "capacity", "sample_size", "data_shape", "data_type"),
    "agent": ("type", "number"),
    "trainer": ("type", "params"),
}
_SETTINGS = ("engine", "seed", "log_info", "data", "held_out")


def check_sections(config: Mapping[str, Any]) -> None:
    """Refuse a missing section, and any key that nothing would read."""
    _check_keys("algorithm_config", config, (*_REQUIRED, *_OPTIONAL, *_SETTINGS))
    if missing := [name for name in _REQUIRED if name not in config]:
        raise InputError(f"algorithm_config has no {missing[0]!r}. It needs all of {', '.join(_REQUIRED)}.")
    for name, keys in (_REQUIRED | _OPTIONAL).items():
        section = config.get(name)
        if isinstance(section, Environment) or (section is None and name in (*_OPTIONAL, "eval_environment")):
            continue
        for each in (named_buffers(section) or {name: section}).items():
            _check_section(*each, keys)
    if config.get("agent") and config["actor"].get("number", 1) != 1:
        raise InputError("Each agent has one actor. Set the actor's number to 1, and count them in the agent's.")


def named_buffers(section: Any) -> dict[str, Any]:
    """Return the sections inside one that has `multi_type_replaybuffer`, or none."""
    if not (isinstance(section, Mapping) and section.get("multi_type_replaybuffer")):
        return {}
    return {name: inner for name, inner in section.items() if name != "multi_type_replaybuffer"}


def _check_section(name: str, section: Any, keys: tuple[str, ...]) -> None:
    if not isinstance(section, Mapping) or "type" not in section:
        raise InputError(f"The section {name!r} has no `type`. Give a class, or a registered name.")
    _check_keys(name, section, keys)
    number = section.get("number", 1)
    if not isinstance(number, int) or number < 1 or (name == "learner" and number != 1):
        raise InputError(f"{name} cannot have number={number!r}. Use 1{'' if name == 'learner' else ' or more'}.")
    if not isinstance(section.get("params") or {}, Mapping):
        raise InputError(f"{name} cannot have params={section['params']!r:.80}. Give a dict, or None.")
    if not isinstance(section.get("seed") or 0, numbers.Integral):
        raise InputError(f"{name} cannot have seed={section['seed']!r:.80}. Give one number: copy i adds 1000 * i.")
    for key in ("policies", "networks"):
        if isinstance(section.get(key), str):
            raise InputError(f"{name} cannot have {key}={section[key]!r}. Give a list, even of one name.")


def _check_keys(name: str, table: Mapping[str, Any], valid: tuple[str, ...]) -> None:
    for key in table:
        if key not in valid:
            raise InputError(f"{name} has no key {key!r}. {suggest(str(key), valid)}")
