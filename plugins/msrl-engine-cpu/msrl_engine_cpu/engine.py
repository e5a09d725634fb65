"""The `cpu` engine."""

from collections.abc import Sequence

from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.engine.graph import Graph, NoGraphError
from msrl_core.engine.graph_engine import GraphEngine
from msrl_core.engine.parameters import on_cpu
from msrl_engine_cpu.lowering import lower
from msrl_engine_cpu.threads import thread_count


class CpuEngine(GraphEngine):
    """Runs each Cell's graph as a tape."""

    name = "cpu"

    def __init__(self) -> None:
        thread_count()  # a wrong MSRL_THREADS stops the run before it starts

    def lower(self, graph: Graph, inputs: Sequence[Array], into: Sequence[Array | None]) -> Bound:
        if not on_cpu():
            raise NoGraphError("MindSpore is set to another device than the CPU")
        return lower(graph, inputs, into)
