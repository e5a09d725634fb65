import pytest

from benchmarks.buffers.__main__ import TASKS
from benchmarks.buffers.contestant import play
from benchmarks.speed.contestants.protocol import Clock, Job


@pytest.mark.parametrize("contestant", ["msrl", "msrl, checked", "Memory copy"])
@pytest.mark.parametrize("name", [name for name in TASKS if "4 floats" in name and name.endswith((" 1", " 32"))])
def test_a_call_counts_as_its_rows(name, contestant):
    play(Job(TASKS[name] | {"contestant": contestant, "capacity": 256}, 0), clock := Clock(0, settling=0))
    assert clock.end[:2] == (2 * TASKS[name]["rows"], 2)
