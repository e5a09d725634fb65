"""RLtools' SAC with its defaults, on its own Pendulum or on a Gymnasium task: TASK SEED."""

# mypy: disable-error-code="import-not-found"

import os
import re
import sys
import tempfile
from typing import Any

from benchmarks.commands.contestants.criterion import TASKS
from benchmarks.speed.contestants.rltools import pendulum

_BUDGET = 1_000_000


def solve(name: str, seed: int) -> None:
    import rltools

    def make() -> Any:
        import gymnasium

        env = gymnasium.make(name)
        env.reset(seed=seed)
        return env

    task, own = TASKS[name], name == "Pendulum-v1"
    sizes = {"STEP_LIMIT": _BUDGET, "REPLAY_BUFFER_CAP": 10_000 if own else 100_000}
    sizes |= {"EPISODE_STEP_LIMIT": 200 if own else 1000, "num_evaluation_episodes": task.episodes}
    module = rltools.SAC(pendulum() if own else make, interface_name=name[:-3], evaluation_interval=task.every, **sizes)
    state, terminal = module.State(seed), os.dup(1)
    with tempfile.TemporaryFile() as printed:  # it gives its evaluations only as text
        os.dup2(printed.fileno(), 1)
        for steps in range(_BUDGET):
            state.step()
            if steps and not steps % task.every:
                scores = re.findall(rb"Mean return: (\S+)", os.pread(printed.fileno(), 1 << 20, 0))
                if float(scores[-1]) >= task.score:
                    os.write(terminal, b"%d\n" % steps)
                    return


if __name__ == "__main__":
    solve(sys.argv[1], int(sys.argv[2]))
