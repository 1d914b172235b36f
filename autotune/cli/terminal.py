"""Results on standard output; progress and logs on standard error. Both are plain text when piped."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from autotune.log import logger

_LONG_TABLE = 200  # rows
_NEVER_WRAP = 100_000
_PIPED_PROGRESS_S = 10


def _console(stderr: bool) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if is_terminal else _NEVER_WRAP
    )


_out, _err = _console(stderr=False), _console(stderr=True)


def set_up_logs(verbose: bool, quiet: bool) -> None:
    def show(message: str) -> None:
        _err.print(message, end="", soft_wrap=True)

    logger.remove()
    logger.enable("autotune")
    logger.add(
        show,
        level="DEBUG" if verbose else "WARNING" if quiet else "INFO",
        format=lambda record: ("warning: " if record["level"].name == "WARNING" else "") + "{message}\n",
    )


def say(text: str = "", style: str | None = None) -> None:
    _out.print(text, style=style, soft_wrap=not _out.is_terminal)


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    """A heading that starts with > is for a column of numbers. Blank headings give no heading row."""
    texts = [["" if cell is None else str(cell) for cell in row] for row in rows]
    if len(texts) > _LONG_TABLE and (lines := _unwrapped(headings, texts, _out.width - indent)):
        say(" " * indent + lines[0], "dim")
        say("\n".join(" " * indent + line for line in lines[1:]))
        return
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(h.strip(">") for h in headings))
    for title in headings:
        table.add_column(Text(title.lstrip(">")), justify="right" if title.startswith(">") else "left", overflow="fold")
    for row in texts:
        table.add_row(*map(Text, row))
    for line in _out.render_lines(table, _out.options.update_width(_out.width - indent), pad=False):
        text = Text.assemble(" " * indent, *((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        _out.print(text, soft_wrap=True)


def _unwrapped(headings: Sequence[str], rows: list[list[str]], width: int) -> list[str] | None:
    """The lines of a table that needs no folding, which rich would take a second for each 2,000 rows to lay out."""
    rows = [[heading.lstrip(">") for heading in headings], *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{'>' if h.startswith('>') else '<'}{w}}}" for h, w in zip(headings, widths, strict=True))
    lines = [line.format(*row).rstrip() for row in rows]
    return lines if all(text.isascii() and text.isprintable() and len(text) <= width for text in lines) else None


@contextlib.contextmanager
def status_line(quiet: bool) -> Iterator[Callable[[str], None]]:
    """One live line on a terminal, and a line now and then in a log."""
    last_shown = time.monotonic()

    def log(text: str) -> None:
        nonlocal last_shown
        if not quiet and time.monotonic() - last_shown >= _PIPED_PROGRESS_S:
            _err.print(text)
            last_shown = time.monotonic()

    if quiet or not _err.is_terminal:
        yield log
        return
    with _err.status("starting", refresh_per_second=2) as status:  # redrawing takes a core's time from a CPU device
        yield lambda text: status.update(Text(text))
