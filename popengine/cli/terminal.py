"""What the commands show: progress bars, the library's log, summaries and faults."""

import logging
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

# Names and paths are the user's text, and never markup.
_OUTPUT = Console(markup=False, emoji=False, highlight=False)
_STATUS = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str) -> None:
    _OUTPUT.print(text, soft_wrap=True)


def complain(text: str) -> None:
    _STATUS.print(f"Error: {text}", style="red", soft_wrap=True)


def show_lines(lines: Mapping[str, str]) -> None:
    if not _OUTPUT.is_terminal:
        say("\n".join(f"{label}: {text}" for label, text in lines.items()))
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for line in lines.items():
        grid.add_row(*line)
    _OUTPUT.print(grid)


def show_table(names: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(names, *rows, strict=True)]
    for first, *rest in [names, *rows]:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warns = record.levelno >= logging.WARNING
        _STATUS.print("Warning: " * warns + record.getMessage(), style="yellow" if warns else None, soft_wrap=True)


def show_log() -> None:
    logger = logging.getLogger("popengine")
    logger.handlers = [_LogHandler()]
    logger.setLevel(logging.INFO)


@contextmanager
def stopping_in_order() -> Iterator[None]:
    """A batch system's SIGTERM stops the work as Ctrl-C does, so that the workers' jobs are cancelled too."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        _STATUS.print("Interrupted. The same command carries on from the finished work.", soft_wrap=True)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def progress_bars() -> Iterator[None]:
    """A bar for each step of the work, for as long as the step runs."""
    from popengine.execution.progress import reporting_to

    columns = TextColumn("{task.description:>14}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=_STATUS, transient=True, disable=not _STATUS.is_terminal)
    running: dict[str, Any] = {}

    def update(name: str, done: int, total: int) -> None:
        if name not in running:
            running[name] = bars.add_task(name, total=total)
        bars.update(running[name], completed=done)
        if done == total:
            bars.remove_task(running.pop(name))

    with bars, reporting_to(update):
        yield


def show(made: Any) -> None:
    """Describe a catalogue or a model."""
    from popengine.models.model import Model
    from popengine.report.summary import catalogue_summary, model_summary

    show_lines(model_summary(made) if isinstance(made, Model) else catalogue_summary(made))
