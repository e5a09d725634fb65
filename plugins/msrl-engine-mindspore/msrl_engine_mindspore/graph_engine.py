"""The base of engines that run a Cell's exported graph with kernels of their own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound, Input, aligned_copy, leaves
from msrl_engine_mindspore.binding import Compiled, Passes
from msrl_engine_mindspore.graph import Graph, describe, export_model, first_line, read_graph, signature
from msrl_engine_mindspore.graph_cache import CachedGraph
from msrl_engine_mindspore.guard import guarded_graph
from msrl_engine_mindspore.jit import JitEngine, check_stateless, first_that_agrees
from msrl_engine_mindspore.modes import in_modes
from msrl_engine_mindspore.parameters import pin_all
from msrl_engine_mindspore.patches import compiler_fixes
from msrl_engine_mindspore.randomness import with_noise_inputs
from msrl_engine_mindspore.reference import Reference
from msrl_engine_mindspore.trials import Trial
from msrl_engine_mindspore.verification import find_difference

__all__ = ["GraphEngine"]


class GraphEngine(JitEngine):
    """The base class of engines that run exported graphs with their own kernels. A subclass implements `lower`.

    A graph that it cannot run falls back on `ms.jit`, and `name` then gains `+mindspore`.
    """

    priority = 1

    def lower(self, graph: Graph, inputs: Sequence[Array], into: Sequence[Array | None]) -> Bound:
        """Return a call that runs `graph` on these arrays, or raise `NoGraphError`."""
        raise NotImplementedError

    def lower_loop(self, graph: Graph, inputs: Sequence[Array], into: Sequence[Array]) -> Passes | None:
        """Optionally return the passes of a `Loop` over these sequences, for a graph that `lower` has taken."""
        return None

    def compile_verified(self, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None]) -> Compiled:
        parameters = pin_all(cell)
        cached = CachedGraph(self, cell, inputs, parameters)
        if model := cached.read():
            return self._attach(read_graph(model, parameters), cell, inputs, into)
        reference = Reference(cell, inputs)

        def build(in_place: bool) -> tuple[Compiled, str | None]:
            with reference.state_kept(), in_modes(reference.modes), compiler_fixes(in_place) as functions:
                model = export_model(cell, inputs, reference.parameters)
            graph = read_graph(model, reference.parameters)
            compiled = self._attach(graph, cell, inputs, into)._replace(functions=functions)
            if not self._can_verify(reference, graph):
                return compiled, None
            if (difference := self._find_difference(reference, graph)) is None:
                cached.write(model, functions)
            return compiled, difference

        return first_that_agrees(build)

    def _attach(self, graph: Graph, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None]) -> Compiled:
        graph, noise = with_noise_inputs(guarded_graph(graph))
        samples = [zeros(each.shape) for each in noise]
        bound = self.lower(graph, [*leaves(inputs), *samples], into)
        if not noise:
            return Compiled(bound, as_loop=partial(self.lower_loop, graph))
        generator = self.generator(signature(cell, inputs))

        def draw_and_run() -> None:
            for each, sample in zip(noise, samples, strict=True):
                each.draw(generator, sample)
            bound.run()

        return Compiled(Bound(draw_and_run, bound.outputs), noise=list(zip(noise, samples, strict=True)))

    def _can_verify(self, reference: Reference, graph: Graph) -> bool:
        """An engine may have kernels that MindSpore lacks. In-place writes are too often wrong to go unchecked."""
        try:
            reference.probe()
        except Exception as error:
            if any(node.op.startswith("Inplace") for node in graph.nodes):
                raise
            self.say_once(f"{describe(reference.cell)} is not verified: eager MindSpore fails ({first_line(error)}).")
            return False
        check_stateless(reference)
        return True

    def _find_difference(self, reference: Reference, graph: Graph) -> str | None:
        graph, noise = with_noise_inputs(graph)
        arrays = [*map(aligned_copy, leaves(reference.inputs)), *(zeros(each.shape) for each in noise)]
        run, outputs = self.lower(graph, arrays, ())

        def candidate(trial: Trial) -> Any:
            for array, value in zip(arrays, [*trial.arrays, *map(trial.noise, noise)], strict=True):
                array[...] = value
            run()
            return outputs[0] if getattr(outputs, "single", False) else tuple(outputs)

        return find_difference(reference, candidate, noise)
