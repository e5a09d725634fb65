"""The engine that uses MindSpore's own compiler."""

import contextlib
from collections.abc import Sequence
from typing import Any

import mindspore as ms

from msrl_core.arrays import Array
from msrl_core.engine.base import Bound, Engine, Input, check_inputs
from msrl_core.engine.eager import bind_function
from msrl_core.engine.graph import NoGraphError, export
from msrl_core.engine.parameters import numbered, pin_all
from msrl_core.engine.tracing import entry_point


class JitEngine(Engine):
    """Runs Cells with `ms.jit`, on the device that MindSpore is set to."""

    name = "mindspore"

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        check_inputs(inputs)
        with contextlib.suppress(NoGraphError):
            export(cell, inputs)  # for its checks
        call, _ = entry_point(cell, inputs)
        parameters = pin_all(cell)
        with numbered(parameters):
            return bind_function(ms.jit(call), parameters, inputs, into)
