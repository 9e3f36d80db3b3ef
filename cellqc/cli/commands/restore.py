from pathlib import Path
from typing import Annotated

from typer import Argument

from cellqc.cli.output import print_note, show_progress_bar


def command(
    file: Annotated[Path, Argument(help="An exported project.", exists=True, dir_okay=False)],
) -> None:
    """Add an exported project to this computer's workspace."""
    from cellqc import api

    with show_progress_bar() as progress:
        name = api.restore_project(file, progress)
    print_note(f"Restored the project {name}.")
