"""Plain columns of text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolchain.terminal.steps import printable

# The styles of cells that hold just these words.
STYLES = {"passed": "green", "failed": "bold red", "undecided": "yellow", "skipped": "yellow", "unmeasured": "yellow"}
WIDEST = 100_000  # columns of a screen on which any table fits


def print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table whose cells are never cut short or folded, however narrow the terminal is."""
    table = Table(*headings, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(printable(cell), STYLES.get(cell, "")) for cell in row))
    for segments in console.render_lines(table, console.options.update_width(WIDEST), pad=False):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()  # or a narrow terminal would wrap the last column's padding
        console.print(line)
