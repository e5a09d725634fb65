"""What builds and runs an algorithm: `MSRL`, `Session`, and the base of all buffers."""

from msrl_core.core.buffer import Buffer
from msrl_core.core.msrl import MSRL, build_engine, build_networks
from msrl_core.core.session import Session

__all__ = ["MSRL", "Buffer", "Session", "build_engine", "build_networks"]
