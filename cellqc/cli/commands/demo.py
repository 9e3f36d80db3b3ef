from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellqc.cli.output import print_note, show_progress_bar


def command(
    template: Annotated[str, Argument(help="colonies, rpe, localisation or crystallisation.")] = "colonies",
    out: Annotated[
        Path | None, Option(help="Only write the images, to this new or empty folder.", file_okay=False)
    ] = None,
) -> None:
    """Make a demo project of synthetic images, or write them out to try other commands on."""
    from cellqc import api

    with show_progress_bar() as progress:
        project = api.demo(template, out, progress=progress)
    if out:
        print_note(f"Wrote synthetic images: train on {out / 'labelled'}, then classify {out / 'plate'}.")
    else:
        print_note(f"The project {project.name!r} is ready. Open it with: cellqc app")
