"""Time exported C headers against their arithmetic limit, print a Markdown table, and exit with 1 on a miss."""

import argparse
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import msrl_compress
import msrl_core
from benchmarks.grid.peak import peak_flops
from msrl_compress.visits import COPIES, visit
from msrl_core import Run
from msrl_runs.loading import load
from msrl_runs.scoring import run_environment
from scripts.reference import markdown_table

_GRU = 4 * 64 + 6 * 64 * 64 + 64 * 64 + 64 * 2
AGENTS: dict[str, tuple[dict[str, Any], str, int]] = {
    "ppo 64-64": ({"type": "ppo", "hidden": [64, 64]}, "CartPole-v1", (4 + 64 + 2) * 64),
    "ppo 256-256": ({"type": "ppo", "hidden": [256, 256]}, "CartPole-v1", (4 + 256 + 2) * 256),
    "sac 256-256": ({"type": "sac", "hidden": [256, 256]}, "Pendulum-v1", (3 + 256 + 2) * 256),
    "ppo gru 64": ({"type": "ppo", "hidden": [64], "memory": 64}, "CartPole-v1", _GRU),
    "dqn gru 64": ({"type": "dqn", "hidden": [64], "memory": 64}, "CartPole-v1", _GRU),
}
"""Each one's algorithm and environment, and the weights that an action needs."""
FLAGS = ["-O3 -march=native", "-O2"]
"""The target is for the first, since the arithmetic limit is that of the widest registers."""
STATES, FLOOR = 1024, 2.0

# The states differ from call to call, so that the processor cannot learn their branches.
_TIMER = """
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>
#include "policy.h"
#ifdef POLICY_MEMORY_SIZE
static float memory[POLICY_MEMORY_SIZE];
static int act(const policy_input *in, policy_output *out) { return policy_act(in, out, memory); }
#else
static int act(const policy_input *in, policy_output *out) { return policy_act(in, out); }
#endif
static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}
int main(void) {
    static policy_input inputs[STATES];
    int (*volatile call)(const policy_input *, policy_output *) = act;
    policy_output output;
    int status = fread(inputs, sizeof inputs, 1, stdin) != 1;
    for (int round = 0; round < 51; round++) {
        const double began = microseconds();
        for (int i = 0; i < STATES; i++) status |= call(&inputs[i], &output);
        printf("%f\\n", (microseconds() - began) / STATES);
    }
    return status;
}
"""


def prepared(name: str, out: Path) -> tuple[Run, Run]:
    """Return a briefly trained run and its int8 version, each holding its header and some states that it visits."""
    algorithm, env, _ = AGENTS[name]
    run, small = (Run(out / name.replace(" ", "-") / kind) for kind in ("float", "int8"))
    if not run.directory.exists():
        msrl_core.train({"algorithm": algorithm, "env": env, "steps": 2048, "seed": 0}, out=run, progress=False)
    if not small.directory.exists():
        msrl_compress.compress(run, ["quantize"], small, states=STATES, episodes=2)
    for each in (run, small):
        if not (each.directory / "policy.h").exists():
            with closing(run_environment(each, {}, COPIES)) as opened:
                visit(load(each), opened, STATES, seed=0).observation[0].tofile(each.directory / "states")
            msrl_compress.export(each, each.directory / "policy.h")
    return run, small


def latency(folder: Path, flags: str) -> float:
    """Return the microseconds of a call, in the median of 51 passes over the states."""
    command = ["cc", "-std=c99", *shlex.split(flags), f"-DSTATES={STATES}", "-x", "c", "-", "-o", "timer"]
    subprocess.run(command, input=_TIMER.encode(), cwd=folder, check=True)
    printed = subprocess.check_output([folder.resolve() / "timer"], input=(folder / "states").read_bytes())
    return sorted(map(float, printed.split()))[25]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.header", description=__doc__)
    parser.add_argument("--agent", action="append", choices=AGENTS, help="only this agent")
    parser.add_argument("--out", type=Path, default=Path("runs/header"), help="where runs are kept, and reused from")
    options = parser.parse_args()
    runs = {name: prepared(name, options.out) for name in options.agent or AGENTS}
    peak, rows, missed = peak_flops(cpus=1), [], False
    for name, pair in runs.items():
        work = AGENTS[name][2]
        limit = 2e6 * work / peak
        target, times = max(2 * limit, FLOOR), [[latency(run.directory, flags) for run in pair] for flags in FLAGS]
        missed |= max(times[0]) > target
        cells = [f"{time:.2f}{' (MISSED)' * (time > target)}" for time in times[0]]
        others = ", ".join(f"{time:.2f}" for time in times[1])
        rows.append([name, f"{work:,}", f"{limit:.2f}", f"{target:.2f}", *cells, others])
    print(f"Microseconds a call, with {FLAGS[0]}. One core's peak is {peak / 1e9:.0f} GFLOP/s.\n")
    print(markdown_table(("Agent", "Weights", "Limit", "Target", "float", "int8", f"With {FLAGS[1]} alone"), rows))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
