"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl

_READERS = {
    "csv": ("files:read_csv", "A CSV file, with any delimiter."),
    "tsv": ("files:read_csv", "A tab-separated file."),
    "parquet": ("files:read_parquet", "A Parquet file."),
    "minari": ("minari_reader:read_minari", "A Minari data set, in HDF5, Arrow or Parquet."),
}


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "data", "msrl_data.reading:read_data", config="msrl_data.config:DataConfig")
    registry.add("backend", "data_format", "msrl_data.reading:format_of")
    registry.add("backend", "check_data", "msrl_data.report:check_data")
    registry.add("command", "record", "msrl_data.command:record", summary="Record a policy's episodes as a data set.")
    for name, (target, summary) in _READERS.items():
        registry.add("reader", name, f"msrl_data.{target}", summary=summary)
