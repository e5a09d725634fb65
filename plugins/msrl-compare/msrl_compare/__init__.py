"""Compares runs, scripted policies and random play on the same episodes."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_compare.comparing import compare
    from msrl_compare.estimates import Estimate
    from msrl_compare.page import write_page
    from msrl_compare.results import Comparison

__all__ = ["Comparison", "Estimate", "compare", "write_page"]
__getattr__ = lazy_exports(__name__, Comparison="results", Estimate="estimates", compare="comparing", write_page="page")

MSRL_NAMES_STATE = True
