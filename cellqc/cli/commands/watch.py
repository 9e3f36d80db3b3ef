from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellqc.cli import options
from cellqc.cli.output import print_note


def command(
    folder: Annotated[Path, Argument(help="Where the imager saves.", exists=True, file_okay=False)],
    project: options.ProjectOption = None,
    once: Annotated[bool, Option("--once", help="Add what is there now, then stop.")] = False,
    spot_checks: Annotated[
        float, Option(help="The share of automatic grades that a person checks blind.", min=0, max=1)
    ] = 0.02,
    settle: Annotated[
        float, Option(help="Seconds that a file must stand still before it is read.", min=0)
    ] = 3,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Add new images to a project as they are written: measure them, and grade them if it has a model."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster

    with use_cluster(scheduler), suppress(KeyboardInterrupt):
        api.watch(folder, project, once=once, spot_checks=spot_checks, settle=settle, tell=print_note)
