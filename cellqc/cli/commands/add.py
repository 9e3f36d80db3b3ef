from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    paths: options.PathsArgument,
    project: Annotated[
        str | None, Option(help="The project, which is made if there is none. Default: the one opened last.")
    ] = None,
) -> None:
    """Add images to a project: place and measure them, and grade them if it has a model."""
    from cellqc import api

    with show_progress_bar() as progress:
        import_summary = api.add(paths, project, progress=progress)
    for message in (*import_summary["problems"], *import_summary["notes"]):
        print_note(message)
    plates_text = f" Plates: {', '.join(import_summary['plates'])}." if import_summary["plates"] else ""
    print_note(f"Images added to {import_summary['project']}: {import_summary['images']:,}.{plates_text}")
