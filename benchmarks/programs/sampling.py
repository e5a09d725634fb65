"""Turns a seed into a verdict."""

from pathlib import Path

import mindspore as ms

from benchmarks.programs.checking import Verdict, check
from benchmarks.programs.generator import generate
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore.jit import JitEngine


def engine_name(seed: int) -> str:
    """Return the engine that a seed's program runs on: `mindspore` for one in ten."""
    return "mindspore" if seed % 10 == 9 else "cpu"


def check_seed(seed: int, folder: Path) -> Verdict:
    """Generate a program and check it. Its source stays in `folder` if it fails."""
    ms.runtime.launch_blocking()  # so that a statement's error is raised by that statement
    ms.set_seed(seed)
    path = folder.resolve() / f"program_{seed}.py"
    verdict = check(generate(seed), CpuEngine() if engine_name(seed) == "cpu" else JitEngine(), path, seed)
    if not verdict.failed:
        path.unlink()
    return verdict
