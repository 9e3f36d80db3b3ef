from pathlib import Path
from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    paths: options.PathsArgument,
    out: options.OutOption,
    masks: Annotated[
        Path | None, Option(help="A folder for a 16-bit label PNG of each image.", file_okay=False)
    ] = None,
    fields: Annotated[
        Path | None, Option(help="A table with each image's count, confluence and shares.", dir_okay=False)
    ] = None,
    map: Annotated[
        Path | None, Option(help="A painted map, in place of the built-in one.", exists=True, dir_okay=False)
    ] = None,
    normal: Annotated[
        Path | None,
        Option(help="A folder of healthy fields. Whatever is unlike them is unusual.", exists=True),
    ] = None,
    regions: Annotated[
        Path | None, Option(help="A folder for a PNG of each image's map classes, from 1.", file_okay=False)
    ] = None,
    find: Annotated[
        str, Option(help="What to outline: colonies, texture-colonies, kavitha-threshold, nuclei or cells.")
    ] = "colonies",
    pixel_size: Annotated[float | None, Option(help="Micrometres per pixel; overrules the file's.")] = None,
    sensitivity: Annotated[
        float | None, Option(help="Colonies: above 0 takes in fainter cells.", min=-1, max=1)
    ] = None,
    smallest: Annotated[float | None, Option(help="Colonies: the least width, in pixels.", min=0)] = None,
    stitch: Annotated[
        bool, Option(help="Count and measure a colony once, although overlapping fields share it.")
    ] = True,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Outline colonies, nuclei or cells, and write a row of measurements for each."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.core.errors import UnreadableImageError
    from cellqc.pipeline.measurement_result import FIELD_COLUMNS, OBJECT_COLUMNS
    from cellqc.reports.outputs import check_outputs, write_table

    check_outputs([map, normal, *paths], table=[out, fields])
    with use_cluster(scheduler), show_progress_bar() as progress:
        results = api.measure_fields(
            paths,
            find,
            map=map,
            normal=normal,
            masks=masks,
            regions=regions,
            pixel_size_um=pixel_size,
            sensitivity=sensitivity,
            smallest=smallest,
            stitch=stitch,
            loading=api.LoadSettings(depth, nucleus, protein, bit_depth),
            progress=progress,
        )
    confluences = [result.confluence for result in results if result.confluence is not None]
    # A failed run does not overwrite existing tables.
    if confluences or not out.exists():
        write_table(out, (row for result in results for row in result.object_rows()), OBJECT_COLUMNS)
    if fields and (confluences or not fields.exists()):
        write_table(fields, (result.field_row() for result in results), FIELD_COLUMNS)
    for result in results:
        if result.reason or not (len(result.object_values) or result.specimen):
            print_note(f"{result.file}: {result.reason or 'Nothing was found to outline.'}")
    if not confluences:
        raise UnreadableImageError("No image could be measured.")
    print_note(
        f"Wrote {out}: {sum(len(result.object_values) for result in results):,} objects in {len(confluences):,} of "
        f"{len(results):,} files. Cells cover {sum(confluences) / len(confluences):.0%} of a field on average."
    )
