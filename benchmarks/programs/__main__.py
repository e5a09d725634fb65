"""Checks generated programs against eager MindSpore and finite differences, and fails on any silent difference.

Each failure, refusal and notice is a line on stderr, and the source of each failure stays in `--out`.
"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from benchmarks.programs.checking import Verdict
from benchmarks.programs.sampling import check_seed, engine_name

_PER_PROCESS = 200  # MindSpore keeps every graph that it compiles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--out", type=Path, default=Path("runs/programs"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    waiting, start = list(range(options.first, options.first + options.count))[::-1], time.perf_counter()
    outcomes, decided, undecided, failed = Counter[tuple[str, str]](), 0, 0, 0
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for _ in range(min(len(waiting), _PER_PROCESS)):
                seed = waiting.pop()
                future = pool.submit(check_seed, seed, options.out)
                crashed = isinstance(future.exception(), BrokenProcessPool)
                verdict = Verdict("raised", "the process died") if crashed else future.result()
                outcomes[engine_name(seed), verdict.outcome] += 1
                decided, undecided = decided + verdict.decided, undecided + verdict.undecided
                failed += verdict.failed
                if verdict.detail:
                    print(seed, verdict.outcome, " ".join(verdict.detail.split()), file=sys.stderr, flush=True)
                if crashed:
                    break
        print(f"{outcomes.total()} programs, {failed} failed", file=sys.stderr, flush=True)
    print("| Asked for | Outcome | Programs |\n|---|---|--:|")
    for (asked, outcome), count in sorted(outcomes.items()):
        print(f"| `{asked}` | {outcome} | {count:,} |")
    print(f"\nFinite differences confirmed {decided:,} gradients. {undecided:,} values lay at a jump or a kink.")
    print(f"{failed} of {options.count:,} programs failed, in {time.perf_counter() - start:,.0f} s.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
