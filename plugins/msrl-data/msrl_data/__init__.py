"""Reads, checks and records data sets of logged episodes."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_data.config import DataConfig
    from msrl_data.dataset import Dataset
    from msrl_data.frames import MemoryTable
    from msrl_data.reading import read_data
    from msrl_data.recording import record
    from msrl_data.steps import Steps
    from msrl_data.writing import write_data

__all__ = ["DataConfig", "Dataset", "MemoryTable", "Steps", "read_data", "record", "write_data"]
__getattr__ = lazy_exports(
    __name__,
    DataConfig="config",
    Dataset="dataset",
    MemoryTable="frames",
    Steps="steps",
    read_data="reading",
    record="recording",
    write_data="writing",
)
