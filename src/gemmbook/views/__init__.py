"""Displays for notebooks: source, tables, checks, speeds, and pictures of a trace. Needs the `book` extra."""

from gemmbook.views.accesses import banks, sectors
from gemmbook.views.charts import ladder_chart, speed_by_size
from gemmbook.views.checks import correctness, correctness_of_ops, expect_fault
from gemmbook.views.code import diff, source
from gemmbook.views.compiling import compile_ahead
from gemmbook.views.display import figure, table, varies
from gemmbook.views.estimates import estimated, time_by_line
from gemmbook.views.extras import needs, needs_pytorch
from gemmbook.views.measurements import speed_table, speeds
from gemmbook.views.ownership import fragments, owners
from gemmbook.views.stops import stopped
from gemmbook.views.style import canvas
from gemmbook.views.tallies import counters, execution, traffic

__all__ = [
    "banks",
    "canvas",
    "compile_ahead",
    "correctness",
    "correctness_of_ops",
    "counters",
    "diff",
    "estimated",
    "execution",
    "expect_fault",
    "figure",
    "fragments",
    "ladder_chart",
    "needs",
    "needs_pytorch",
    "owners",
    "sectors",
    "source",
    "speed_by_size",
    "speed_table",
    "speeds",
    "stopped",
    "table",
    "time_by_line",
    "traffic",
    "varies",
]
