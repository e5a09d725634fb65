"""Finds branches of a graph, such as an actor and a critic, that two cores can run side by side.

A branch stays on its core, with its data, and the cores meet only where branches join. So this pays for steps that are
far too small to be cut in two.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs

from msrl_engine_cpu.products import Product
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.tape import shared_cycles
from msrl_engine_cpu.view import Storage

Phase = list[list[Instruction]]
"""One list of steps, or two that do not depend on each other."""

# In cycles.
_LIGHT = 1_500
_MEETING = 3_000  # the least that a phase must gain
_PER_BYTE = 0.2  # to pass data to the other core


@attrs.define(eq=False)
class _Job:
    """A step, after those that only prepare its operands."""

    steps: list[Instruction]
    cycles: float
    shared: float
    needs: set["_Job"] = attrs.Factory(set)
    reads: dict["_Job", int] = attrs.Factory(dict)
    followers: list["_Job"] = attrs.Factory(list)
    rest: float = 0  # the longest way from its start to the tape's end
    heirs: int = 0  # a bit for itself and for each job that depends on it
    side: int | None = None

    def detour(self, side: int) -> float:
        """Return how many more cycles fetching its data takes on this side than on the other."""
        held = {side: -1, 1 - side: 1, None: 0}
        return _PER_BYTE * sum(held[source.side] * size for source, size in self.reads.items())


def find_phases(steps: Sequence[Instruction], threads: int) -> list[Phase]:
    """Return an order of the steps that gives the same results as theirs."""
    if threads == 1:
        return [[list(steps)]]
    jobs = _jobs(steps, threads)
    phases: list[Phase] = [[[]]]
    done: set[_Job] = set()
    for job in jobs:  # branches start from the same inputs, so the little that is done to those comes first
        is_little = job.cycles < job.rest / 20 and not isinstance(job.steps[-1].option, Product)
        if job.needs <= done and is_little and (job.cycles < _LIGHT or 2 * job.heirs.bit_count() > len(jobs)):
            done.add(job)
            phases[0][0] += job.steps
    ready = [job for job in jobs if job not in done and job.needs <= done]
    while ready:
        sides = _grow(ready, done)
        taken = sides[0] + sides[1]
        if sum(job.shared for job in taken) - max(map(_cycles, sides)) >= _MEETING:
            phases += [[[step for job in side for step in job.steps] for side in sides], [[]]]
        else:
            for job in taken:
                job.side = 0
                phases[-1][0] += job.steps
        done.update(taken)
        following = dict.fromkeys(ready + [follower for job in taken for follower in job.followers])
        ready = [job for job in following if job not in done and job.needs <= done]
    return phases if len(phases) > 1 else [[list(steps)]]


def _grow(ready: Sequence[_Job], done: set[_Job]) -> tuple[list[_Job], list[_Job]]:
    """Give the side with less work its next job, until there is none that it can do without the other side."""
    sides: tuple[list[_Job], list[_Job]] = [], []
    open_jobs, cycles, heirs = [list(ready), list(ready)], [0.0, 0.0], [0, 0]

    def merit(job: _Job) -> tuple[bool, int, bool, float]:
        """Prefer a job whose data is here, then one that the other side's work will not soon need."""
        kinship = (job.heirs & heirs[side]).bit_count() - (job.heirs & heirs[1 - side]).bit_count()
        return job.detour(side) <= 0, min(kinship, 0), job.cycles < _LIGHT, job.rest

    while True:
        side = int(cycles[1] < cycles[0])
        choices = [job for job in open_jobs[side] if job.side is None and job.detour(side) <= job.cycles / 2]
        if not choices:
            if not cycles[0] and not cycles[1]:  # all that is ready lies with the worker
                cycles[0] = 1
                continue
            break
        job = max(choices, key=merit)
        job.side, cycles[side], heirs[side] = side, cycles[side] + job.cycles, heirs[side] | job.heirs
        sides[side].append(job)
        open_jobs[side] = [other for other in open_jobs[side] if other.side is None] + [
            follower for follower in job.followers if all(need in done or need.side == side for need in follower.needs)
        ]
    longer = sides[1 - side]
    if len(longer) > 1 and longer[-1].shared < cycles[1 - side] - cycles[side]:  # both cores can finish it sooner
        longer.pop().side = None
    return sides


def _cycles(jobs: Sequence[_Job]) -> float:
    return sum(job.cycles for job in jobs)


def _jobs(steps: Sequence[Instruction], threads: int) -> list[_Job]:
    """Return jobs in order. Each needs the earlier ones that write what it reads, or that use what it writes.

    One that writes outside the arena also needs every check.
    """
    region = _regions([view.buffer for step in steps for view in step.inputs + step.outputs])
    writer: dict[Storage, _Job] = {}
    readers: dict[Storage, list[_Job]] = defaultdict(list)
    jobs, checks = [], []
    for group in _groups(steps, region):
        stages = [stage for step in group for stage in step.expand(step)]
        alone, shared = (sum(shared_cycles(stage, count) for stage in stages) for count in (1, threads))
        jobs.append(job := _Job(group, alone, shared))
        for buffer in (view.buffer for step in group for view in step.inputs):
            if source := writer.get(region[buffer]):
                job.reads[source] = buffer.size
            readers[region[buffer]].append(job)
        job.needs.update(job.reads)
        for place in {region[view.buffer] for step in group for view in step.outputs}:
            job.needs.update(readers.pop(place, ()), [writer.get(place, job)])
            writer[place] = job
        if not group[-1].outputs:
            checks.append(job)
        elif any(view.buffer.memory is not None for view in group[-1].outputs):
            job.needs.update(checks)
        job.needs.discard(job)
    for index, job in enumerate(reversed(jobs)):
        job.rest, job.heirs = job.rest + job.cycles, job.heirs | 1 << index
        for need in job.needs:
            need.followers.insert(0, job)
            need.rest, need.heirs = max(need.rest, job.rest), need.heirs | job.heirs
    return jobs


def _groups(steps: Sequence[Instruction], region: Mapping[Storage, Storage]) -> Iterator[list[Instruction]]:
    """Hold back a step that only prepares an operand, as by transposing a weight, and yield it with its reader.

    On its own it would go to whichever side is idle, and its reader would wait for it.
    """
    readers = Counter(buffer for step in steps for buffer in {view.buffer for view in step.inputs})
    held: list[Instruction] = []
    for step in steps:
        source, target = step.inputs[0].buffer, (step.outputs or step.inputs)[0].buffer
        if len(step.inputs) == 1 == readers[target] and source.memory is not None and target.memory is None:
            held.append(step)
            continue
        written = {region[view.buffer] for view in step.outputs}
        due = {view.buffer for view in step.inputs + step.outputs}
        due.update(other.outputs[0].buffer for other in held if region[other.inputs[0].buffer] in written)
        yield [*(other for other in held if other.outputs[0].buffer in due), step]
        held = [other for other in held if other.outputs[0].buffer not in due]


def _regions(buffers: Sequence[Storage]) -> dict[Storage, Storage]:
    """Return one buffer to stand for all those whose memory overlaps."""
    region, end = {buffer: buffer for buffer in buffers}, 0
    for buffer in sorted((buffer for buffer in region if buffer.memory is not None), key=lambda item: item.address):
        if buffer.address >= end:
            first = buffer
        region[buffer], end = first, max(end, buffer.address + buffer.size)
    return region
