from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    model: Annotated[Path, Argument(help="A model file.")],
    paths: options.PathsArgument,
    out: options.OutOption,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Grade images, and write a row for each."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.reports.outputs import check_outputs, write_table
    from cellqc.reports.results import get_result_columns

    check_outputs([model, *paths], table=out)
    loaded_model = api.load_model(model)
    with use_cluster(scheduler), show_progress_bar() as progress:
        rows = api.classify(loaded_model, paths, progress)
    status_counts = Counter(row["status"] for row in rows)
    success_count = status_counts["graded"] + status_counts["review"]
    if success_count or not out.exists():
        write_table(
            out, rows, get_result_columns(loaded_model.classes, loaded_model.recipe.regions is not None)
        )
        counts_text = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        print_note(f"Wrote {out}: {counts_text or 'no files found'}.")
    if not success_count:
        print_note(
            " ".join(["Nothing could be graded.", *(f"{row['file']}: {row['reason']}" for row in rows[:1])])
        )
        raise Exit(1)
