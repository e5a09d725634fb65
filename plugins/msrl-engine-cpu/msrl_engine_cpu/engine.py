"""The `cpu` engine."""

from collections.abc import Sequence

from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_engine_cpu.lowering import lower, lower_loop
from msrl_engine_cpu.threads import thread_count
from msrl_engine_mindspore.graph import Graph, NoGraphError
from msrl_engine_mindspore.graph_engine import GraphEngine
from msrl_engine_mindspore.loops import Passes
from msrl_engine_mindspore.parameters import on_cpu

__all__ = ["CpuEngine"]


class CpuEngine(GraphEngine):
    """The `cpu` engine, which runs each Cell's graph as a tape: a flat list of calls to precompiled kernels."""

    name = "cpu"

    def __init__(self) -> None:
        thread_count()  # a wrong MSRL_THREADS stops the run before it starts

    def lower(self, graph: Graph, inputs: Sequence[Array], into: Sequence[Array | None]) -> Bound:
        if not on_cpu():
            raise NoGraphError("MindSpore is set to another device than the CPU")
        return lower(graph, inputs, into)

    def lower_loop(self, graph: Graph, inputs: Sequence[Array], into: Sequence[Array]) -> Passes | None:
        return lower_loop(graph, inputs, into)
