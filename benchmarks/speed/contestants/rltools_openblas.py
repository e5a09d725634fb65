"""RLtools on the system's OpenBLAS, which is faster than MKL on some CPUs."""

import os

from benchmarks.speed.contestants.protocol import compete
from benchmarks.speed.contestants.rltools import train

if __name__ == "__main__":
    os.environ["RL_TOOLS_DISABLE_MKL"] = "1"
    compete(train, ["rltools"])
