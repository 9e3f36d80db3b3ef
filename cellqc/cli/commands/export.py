from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(out: options.OutOption, project: options.ProjectOption = None) -> None:
    """Save a whole project as one file."""
    from cellqc import api

    with show_progress_bar() as progress:
        name = api.export_project(out, project, progress)
    print_note(f"Saved the project {name} as {out}.")
