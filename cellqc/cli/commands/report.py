from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    out: options.OutOption,
    paths: Annotated[
        list[Path] | None, Argument(help="Images to report on, instead of a project's batch.", exists=True)
    ] = None,
    model: Annotated[
        Path | None, Option(help="Grades PATHS; without it they are only measured.", exists=True)
    ] = None,
    project: options.ProjectOption = None,
    batch: Annotated[
        int | None, Option(help="The batch's number on the Classify page. Default: the newest.")
    ] = None,
) -> None:
    """Write one printable HTML file about a batch."""
    from cellqc import api
    from cellqc.core.errors import InvalidParameterError
    from cellqc.reports.outputs import check_outputs, write_report

    if (paths and (project or batch)) or (model and not paths):
        raise InvalidParameterError("Give either images (and a --model), or a --project and --batch.")
    check_outputs([model, *(paths or ())], report=out)
    with show_progress_bar() as progress:
        html = api.report(paths, model, progress) if paths else api.batch_report(project, batch, progress)
    write_report(out, html)
    print_note(f"Wrote {out}.")
