"""The `cellqc` command."""

import io
import logging
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from cellqc.cli import commands
from cellqc.core.errors import CellQCError, format_error_message
from cellqc.core.logging import configure_logging, log_error

app = typer.Typer(
    help="Grade microscope images, and set the doubtful ones aside for a person.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_logger = logging.getLogger(__name__)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"cellqc {version('cellqc')}")
        raise typer.Exit


@app.callback()
def _start_command(
    context: typer.Context,
    show_version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    _logger.info("Command %s started, version %s", context.invoked_subcommand, version("cellqc"))


for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def main() -> None:
    # A Windows code page lacks most characters. Standard error already writes them as escapes.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    configure_logging()
    try:
        app()
    except Exception as error:
        log_error(_logger, "The command", error)
        if isinstance(error, CellQCError | OSError | MemoryError):
            sys.exit(f"Error: {format_error_message(error)}")
        raise
