"""The `cpu` engine."""

from collections.abc import Sequence
from typing import Any

from msrl_core.arrays import Array
from msrl_core.engine import Bound, Engine, Input
from msrl_core.engine.base import check_inputs, leaves
from msrl_core.engine.graph import NoGraphError, export
from msrl_core.engine.jit import JitEngine
from msrl_core.engine.parameters import on_cpu
from msrl_core.engine.tracing import describe
from msrl_core.notices import log
from msrl_core.process import collector_paused
from msrl_engine_cpu.lowering import lower
from msrl_engine_cpu.threads import thread_count


class CpuEngine(Engine):
    """Runs each Cell as a tape, or on the `mindspore` engine if it cannot. `name` then becomes `cpu+mindspore`."""

    name = "cpu"

    def __init__(self) -> None:
        thread_count()  # a wrong MSRL_THREADS stops the run before it starts
        self._notices: set[str] = set()

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        check_inputs(inputs)
        try:
            if not on_cpu():
                raise NoGraphError("MindSpore is set to another device than the CPU")
            with collector_paused():
                return lower(export(cell, inputs), leaves(inputs), into)
        except NoGraphError as error:
            notice = f"{describe(cell)} runs on the slower mindspore engine, because {error}."
        bound = JitEngine().bind(cell, *inputs, into=into)  # a Cell that is simply wrong fails here, with its own error
        self.name = "cpu+mindspore"
        if notice not in self._notices:
            self._notices.add(notice)
            log.warning(notice)
        return bound
