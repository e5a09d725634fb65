"""Exports agents to ONNX, MindIR and C, and compresses them and other Cells."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_compress.cells import distill, factorize, prune, quantize, share
    from msrl_compress.compressing import compress
    from msrl_compress.exporting import export, export_cell

__all__ = ["compress", "distill", "export", "export_cell", "factorize", "prune", "quantize", "share"]
__getattr__ = lazy_exports(
    __name__,
    compress="compressing",
    export="exporting",
    export_cell="exporting",
    **dict.fromkeys(("distill", "factorize", "prune", "quantize", "share"), "cells"),
)

MSRL_CACHE_GRAPHS = True
