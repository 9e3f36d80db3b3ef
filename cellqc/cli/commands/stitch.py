from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    paths: options.PathsArgument,
    out: Annotated[
        Path, Option(help="A folder for tiles.csv and an OME-TIFF of each mosaic.", file_okay=False)
    ],
    scale: Annotated[float, Option(help="The size of the written mosaics, up to 1 for full size.")] = 1.0,
    flatten: Annotated[bool, Option(help="Correct exposure and vignetting.")] = True,
    detach: Annotated[
        list[str] | None, Option(help="An image that is to join no mosaic by itself.", metavar="FILE")
    ] = None,
    attach: Annotated[
        list[str] | None, Option(help="An image to join to the one that --to names.", metavar="FILE")
    ] = None,
    to: Annotated[list[str] | None, Option(help="The image that --attach joins.", metavar="FILE")] = None,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
) -> None:
    """Join overlapping fields into mosaics."""
    from cellqc import api

    if len(attach or ()) != len(to or ()):
        raise BadParameter("Give one --to for each --attach.")
    with show_progress_bar() as progress:
        rows = api.stitch(
            paths,
            out,
            scale=scale,
            flatten=flatten,
            detach=detach or (),
            attach=list(zip(attach or (), to or (), strict=True)),
            loading=api.LoadSettings(depth, nucleus, protein, bit_depth),
            progress=progress,
        )
    for row in rows:
        if row["reason"]:
            print_note(f"{row['file']}: {row['reason']}")
    mosaics = [row["mosaic"] for row in rows if row["mosaic"]]
    print_note(
        f"Mosaics written to {out}: {len(set(mosaics)):,}, from {len(mosaics):,} of {len(rows):,} files."
    )
