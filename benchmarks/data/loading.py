"""Times loading a large data set in each format, and weighs it: `python -m benchmarks.data.loading FOLDER`.

Files that are already in FOLDER are used again. Each is read in a new process, whose peak memory is counted from just
after its imports.
"""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import numpy as np

from msrl_core.discovery import installed_registry
from msrl_core.environment import Space, Spaces
from msrl_data import read_data, write_data

SHAPES = {
    "cartpole": (Spaces(Space(4, np.float32), Space((), np.int32, 0, 2)), 500),
    "hopper": (Spaces(Space(11, np.float32), Space(3, np.float32, -1, 1)), 1000),
}
"""The spaces of two tasks, and the length of their episodes."""
FORMATS = {"parquet": ".parquet", "minari": "", "csv": ".csv"}


def write(path: Path, spaces: Spaces, length: int, rows: int) -> None:
    """Write random values at the full precision of float32, which is the worst case for text and for compression."""
    random = np.random.default_rng(0)
    arrays = {
        "observation": random.standard_normal((rows, *spaces.observation.leaf_spaces[0].shape), np.float32),
        "action": spaces.action.with_batch(rows).sample(random),
        "reward": random.standard_normal(rows, np.float32),
        "episode": np.arange(rows) // length,
    }
    data = read_data(arrays, spaces)
    write_data(data.take(data.rows(), data.lengths, data.last_rows), path)


def load(path: Path) -> str:
    """Return a row of the table for reading `path`."""
    import duckdb  # noqa: F401
    import h5py  # noqa: F401
    import pyarrow  # noqa: F401

    installed_registry()
    before, start, cpu = _memory("VmRSS"), time.perf_counter(), time.process_time()
    data = read_data(path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    fields = [*data.observations, data.actions, data.require_rewards()]
    float32 = 4 * len(data) * sum(field[0].size for field in fields)
    held = sum(array.nbytes for array in (*fields, data.terminated, data.starts, data.final_rows))
    peak = _memory("VmHWM") - before
    sizes = f"{float32 / 1e6:.0f} | {held / float32:.2f} | {peak / float32:.2f}"
    return f"| {path.name} | {seconds:.1f} | {cpu:.1f} | {sizes} |"


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    """Print a row for each task and format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    given = parser.parse_args()
    print(
        "| Data | Seconds | CPU seconds | As float32, MB | Held / float32 | Peak / float32 |\n|---|--:|--:|--:|--:|--:|"
    )
    for shape in given.shapes:
        for name in given.formats:
            if not (path := given.folder / f"{shape}-{given.rows}{FORMATS[name]}").exists():
                write(path, *SHAPES[shape], given.rows)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(load, (path,)), flush=True)


if __name__ == "__main__":
    main()
