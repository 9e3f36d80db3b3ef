from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(out: options.OutOption, project: options.ProjectOption = None) -> None:
    """Write a row for each well and scan of a project, oldest first."""
    from cellqc import api

    with show_progress_bar() as progress:
        rows = api.wells(project, out, progress=progress)
    print_note(f"Rows written to {out}: {len(rows):,}.")
