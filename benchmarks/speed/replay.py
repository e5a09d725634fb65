"""What priorities add to a DQN step at a million items, and a replay buffer's size beside its data's."""

import statistics
import tempfile
import time
from pathlib import Path

import msrl_core
from msrl_core.utils.callback import Callback, CallbackParam

WORKLOADS = Path(__file__).parents[1] / "workloads"
ITEMS, TIMED, REPEATS = 1_000_000, 50_000, 5


class _Meter(Callback):
    """Times the iterations that update, and weighs all that replay holds when training ends."""

    def __init__(self) -> None:
        self.marks: list[tuple[float, int]] = []

    def iteration_end(self, params: CallbackParam) -> None:
        if params.updates:
            self.marks.append((time.perf_counter(), params.total_steps))

    def end(self, params: CallbackParam) -> None:
        (replay,) = params.trainer.msrl.actors.experiences
        held = {**replay.buffer.save_state(), **replay.save_state()}
        self.bytes_each = sum(array.nbytes for array in held.values()) / replay.buffer.size()


def _measure(workload: str, items: int, timed: int, prioritized: bool = False) -> _Meter:
    meter, settings = _Meter(), {"buffer_size": items, "learning_starts": items, "prioritized": prioritized}
    with tempfile.TemporaryDirectory() as out:
        overrides = {"algorithm": settings, "steps": items + timed}
        msrl_core.train(WORKLOADS / f"{workload}.toml", overrides, out=out, callbacks=[meter], progress=False)
    return meter


def _microseconds(meter: _Meter) -> float:
    (began, first), (ended, last) = meter.marks[0], meter.marks[-1]
    return 1e6 * (ended - began) / (last - first)


def main() -> None:
    plain, priority = zip(
        *([_measure("dqn", ITEMS, TIMED, on) for on in (False, True)] for _ in range(REPEATS)), strict=True
    )
    without, with_ = (statistics.median(map(_microseconds, meters)) for meters in (plain, priority))
    print(f"A DQN step takes {without:.1f} µs, and {with_:.1f} µs with priorities: {with_ / without - 1:.0%} more.")
    # The data of a step is its observation (one frame of a stack), a 4-byte action and reward, and an end flag.
    for name, meter, data in (
        ("CartPole", plain[0], 16 + 9),
        ("CartPole with priorities", priority[0], 16 + 9 + 4),
        ("Pong", _measure("atari", 10_000, 4), 84 * 84 + 9),
    ):
        print(
            f"{name}: {meter.bytes_each:,.1f} bytes a step for {data:,} of data, {meter.bytes_each / data:.2f} times."
        )


if __name__ == "__main__":
    main()
