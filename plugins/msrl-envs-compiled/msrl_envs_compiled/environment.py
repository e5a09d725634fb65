"""The batch that is made from the functions of one copy."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
from numba.core.errors import NumbaError

from msrl_cache.fingerprint import Fingerprint
from msrl_core import InputError
from msrl_core.arrays import zeros
from msrl_core.environment import BatchedEnvironment, Space, packed, read_settings
from msrl_core.kernels import Call, bind, streams
from msrl_envs_common.packing import PackedSpace
from msrl_envs_compiled.actions import action_source
from msrl_envs_compiled.changing import changed_settings, overwrite
from msrl_envs_compiled.declarations import CompiledConfig, Dynamics
from msrl_envs_compiled.functions import as_kernel, compile_function
from msrl_envs_compiled.loop import Batch, build_loop
from msrl_envs_compiled.records import FinalInfos, PythonRecords, settings_record, variable_records
from msrl_envs_compiled.trial import checking_outcome, compare_with_python
from msrl_envs_compiled.writing import targets

_SPACES = "Box(low, high, shape) is Space(shape, np.float32, low, high), and Discrete(n) is Space((), np.int32, 0, n)."
_PLAIN_CODE = "Keep to plain functions, and to constants that are numbers, tuples or NumPy arrays."
_SAME_FORM = (
    "Every `return` of a function needs the same form: as many values, a dict's keys in the same order, and arrays of "
    "the same dtype. It is easiest to compute the parts in the branches, and return once."
)
_kernels: dict[str, Any] = {}


class CompiledEnvironment(BatchedEnvironment):
    """A vectorised environment compiled from plain functions. A subclass sets the spaces, `variables` and `dynamics`.

    Attributes:
        settings: An instance of `Config`.
        states: The variables of each copy, as a structured array.
    """

    Config: ClassVar[type] = CompiledConfig
    dynamics: Dynamics
    variables: Mapping[str, Any] = {}
    """The state of one copy: a dict from each variable's name to its type, or to a type and a shape."""
    episode_limit: int | None = None
    """Steps after which an episode is truncated, unless `max_episode_steps` is set."""
    log_info: Sequence[str] = ()
    """Variables whose values at the end of an episode are put in `info`, and logged."""
    compiled = True
    """If false, the same functions run as plain Python, for a debugger or a traceback."""
    trial_steps = 100
    """The random steps on which compiled code must agree with plain Python, when the environment is built."""

    restorable, uses_global_random = True, False

    def __init__(self, params: Mapping[str, Any] | None = None, number: int = 1) -> None:
        params = params or {}
        self.settings = read_settings(self.Config, params)
        self.episode_limit = getattr(self.settings, "max_episode_steps", None) or self.episode_limit
        constants = attrs.asdict(self.settings, recurse=False) | dict(self.prepare(self.settings) or {})
        self._check_declarations()
        if self.dynamics.action_mask:
            self.mask_space = Space(sum(self.action_space.sizes), np.bool_)
        super().__init__(number)
        limit = self.episode_limit or np.iinfo(np.int64).max
        self._constants = settings_record(constants | {"max_episode_steps": limit})
        self.states = variable_records(self.variables, number)
        self._ended = np.zeros(number if self.log_info else 0, self.states.dtype)
        self._streams, self._elapsed = streams(params.get("seed"), number), zeros(number, np.int64)
        if self.log_info:
            self.result.info = FinalInfos(self._ended, self.result.done, self.log_info)
        self._batch = self._lay_out(limit)
        self.restart, self.advance = self._bind()  # type: ignore[method-assign]

    def prepare(self, settings: Any) -> Mapping[str, Any] | None:
        """Set the spaces and `variables` that depend on the settings.

        Return any further numbers or arrays, such as data from a file. The functions find them among `settings`.
        """
        return None

    @property
    def config(self) -> Mapping[str, Any]:
        return {"episode_limit": self.episode_limit} | ({"log_info": tuple(self.log_info)} if self.log_info else {})

    def seed(self, seed: int) -> None:
        self._streams[:], self.states[:] = streams(seed, self.number), 0

    def seed_groups(self, seed: int, size: int) -> bool:
        self._streams[:] = streams(seed, self.number)[np.arange(self.number) // size]
        return True

    def set_attr(self, name: str, value: Any) -> None:
        """Change one of `settings`. `prepare` runs again, and must leave the spaces and every shape as they are."""
        settings, before = changed_settings(type(self).__name__, self.settings, name, value), self.spaces
        constants = attrs.asdict(settings, recurse=False) | dict(self.prepare(settings) or {})
        if self.spaces != before or variable_records(self.variables, 0).dtype != self.states.dtype:
            raise InputError(f"Setting {name} changes the spaces or the variables. Declare those of the hardest task.")
        constants.pop("max_episode_steps", None)
        overwrite(self._constants, constants, name)
        self.settings = settings

    def state_parts(self) -> Mapping[str, Any]:
        variables = {name: self.states[name] for name in self.variables}
        return {**super().state_parts(), "variables": variables, "random": self._streams, "elapsed": self._elapsed}

    def _check_declarations(self) -> None:
        name = type(self).__name__
        if not isinstance(getattr(self, "dynamics", None), Dynamics):
            raise InputError(f"{name} needs `dynamics = Dynamics(reset, step)`.")
        for space in ("observation_space", "action_space"):
            if not hasattr(getattr(self, space, None), "leaf_spaces"):
                raise InputError(f"{name} needs a msrl_core.environment.Space as its `{space}`. {_SPACES}")
        self.action_space = packed(self.action_space)
        if self.dynamics.action_mask and not self.action_space.categories:
            raise InputError(f"{name} has an action mask, which needs discrete actions.")
        if unknown := [key for key in self.log_info if key not in self.variables]:
            raise InputError(f"{name}.log_info names {unknown[0]!r}. Give a list of names from `variables`.")

    def _lay_out(self, limit: int) -> Batch:
        result, space = self.result, self.observation_space
        sizes = np.array(self.action_space.sizes) if self.mask_space else None
        return Batch(
            self.states, self._ended, self._constants, self._streams, self._elapsed,
            action_source(self.action_space, self.action),
            targets(space, result.state), targets(space, result.final_state),
            result.mask, result.final_mask, sizes,
            targets(self.reward_space, result.reward), result.terminated, result.truncated, result.done, limit,
        )  # fmt: skip

    def _bind(self) -> tuple[Call, Call]:
        """Return `restart` and `advance`. A first step in Python finds most mistakes, and shows their lines."""
        if not self.compiled:
            play = self._python_loop()
            return lambda: play(True), lambda: play(False)
        if self.trial_steps and self.number == 1:
            compare_with_python(self, self._python_loop(), self._compile)
        elif self.trial_steps:
            type(self)(attrs.asdict(self.settings, recurse=False), 1).close()
        return self._compile()

    def _python_loop(self) -> Any:
        constants = self._constants.view()
        constants.flags.writeable = False
        states, ended, settings = map(PythonRecords, (self.states, self._ended, constants))
        action = action_source(self.action_space, self.action, PythonRecords)
        fields = tuple(self._batch._replace(states=states, ended=ended, settings=settings, action=action))
        dynamics = self.dynamics._replace(step=checking_outcome(self.dynamics.step))
        play = build_loop(dynamics, self.spaces, lambda function: function)
        return lambda restart: play(fields, restart)

    def _compile(self) -> tuple[Call, Call]:
        shapes = [self.observation_space.to_json(), self.reward_space.shape, self.mask_space and self.mask_space.shape]
        key = Fingerprint(tuple(self.dynamics), repr(shapes), isinstance(self.action_space, PackedSpace)).digest
        if key not in _kernels:
            _kernels[key] = as_kernel(build_loop(self.dynamics, self.spaces, compile_function))
        self._kernel, fields = _kernels[key], tuple(self._batch)
        with _explaining_numba(type(self).__name__):
            return bind(self._kernel, fields, True), bind(self._kernel, fields, False)


@contextlib.contextmanager
def _explaining_numba(name: str) -> Iterator[None]:
    """Numba's message goes on through each caller. Its beginning, up to the first line of source, has the cause."""
    try:
        yield
    except NumbaError as error:
        text = re.sub(r"\x1b\[\d*m|Failed in \w+ mode pipeline \(.*\)\n|During: .*\n", "", str(error))
        cause = re.match(r".*?File \".*?\^\n", text, re.DOTALL)
        lines = "\n".join(filter(str.strip, (cause[0] if cause else text).splitlines()))
        advice = _SAME_FORM if "unify return type" in text else _PLAIN_CODE
        raise InputError(
            f"Numba cannot compile {name}:\n{lines}\n{advice} Or set `compiled = False` in the class, to run it slowly."
        ) from None
