"""Learning curves, plots and TensorBoard events for msrl runs."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_report.curves import plain_text, plot_groups, plot_run
    from msrl_report.grid import plot_policy

__all__ = ["plain_text", "plot_groups", "plot_policy", "plot_run"]
__getattr__ = lazy_exports(__name__, plain_text="curves", plot_groups="curves", plot_policy="grid", plot_run="curves")

MSRL_NAMES_STATE = True
