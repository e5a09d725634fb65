"""Runs one stage of one case: `python -m benchmarks.scaling.child prepare|work CASE SIZE`."""

import json
import sys

from benchmarks.scaling import training, workflow
from benchmarks.scaling.case import Meter, peak_megabytes

CASES = {**training.CASES, **workflow.CASES}


def main(stage: str, name: str, size: str) -> None:
    case, meter = CASES[name], Meter()
    if stage == "prepare":
        assert case.prepare
        case.prepare(int(size))
        return
    units = case.work(int(size), meter)
    if not meter.seconds:
        meter.stop()
    print(f"\n{json.dumps([meter.startup, meter.seconds / units, peak_megabytes()])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
