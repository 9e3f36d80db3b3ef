from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    paths: options.PathsArgument,
    descriptor: Annotated[str, Option(help="A descriptor's name; `cellqc recipes` lists them.")],
    out: options.OutOption,
    find: options.FindOption = None,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Write a descriptor's values for each image."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.core.errors import UnusableImageError
    from cellqc.reports.outputs import check_outputs, write_table

    check_outputs(paths, table=out)
    load_settings = api.LoadSettings(depth, nucleus, protein, bit_depth)
    with use_cluster(scheduler), show_progress_bar() as progress:
        rows = list(api.features(paths, descriptor, find=find, loading=load_settings, progress=progress))
    for row in rows:
        if "reason" in row:
            print_note(f"{row['file']} was left out: {row['reason']}")
    feature_rows = [row for row in rows if "reason" not in row]
    if not feature_rows:
        raise UnusableImageError("No image could be described.")
    write_table(out, feature_rows)
    print_note(f"Wrote {len(feature_rows)} rows to {out}.")
