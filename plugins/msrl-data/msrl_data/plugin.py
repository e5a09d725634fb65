"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl

_READERS = {
    "csv": ("files:read_csv", "A table of text, in any dialect."),
    "tsv": ("files:read_csv", "The same, with tabs."),
    "parquet": ("files:read_parquet", "A table in Parquet."),
    "minari": ("minari_reader:read_minari", "A Minari data set, in HDF5, Arrow or Parquet."),
}


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "data", "msrl_data.reading:read_data", config="msrl_data.config:DataConfig")
    registry.add("backend", "data_format", "msrl_data.reading:format_of")
    registry.add("backend", "check_data", "msrl_data.report:check_data")
    registry.add("command", "record", "msrl_data.command:record", summary="Write a policy's episodes as a data set.")
    for name, (target, summary) in _READERS.items():
        registry.add("reader", name, f"msrl_data.{target}", summary=summary)
