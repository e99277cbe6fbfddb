"""The program."""

import gc
import sys
from typing import Annotated

import typer
from typer import Option

from popengine.cli import catalogues, models, reionization, runs, statistics, terminal
from popengine.errors import InputError
from popengine.version import __version__

app = typer.Typer(
    help="Fill dark-matter-only simulations with galaxies, and measure them. Lengths and masses name their units.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (runs, catalogues, models, statistics, reionization):
    for _command in _module.COMMANDS:
        app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"popengine {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    terminal.show_log()


def main() -> None:
    # Imports and figures make many objects, and frequent searches for garbage would slow a small run.
    gc.set_threshold(100_000)
    try:
        app(prog_name="popengine")
    except InputError as error:
        terminal.complain(str(error))
        sys.exit(2)
    except OSError as error:  # such as a full disk
        terminal.complain(str(error))
        sys.exit(1)
