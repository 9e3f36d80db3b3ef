from pathlib import Path
from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar

_ROLE_DESCRIPTIONS = {
    "ground": "ground",
    "colony": "colony",
    "differentiated": "differentiated cells",
    "feeder": "feeders",
    "other": "other cells, which add to confluence but are not differentiated",
}


def command(
    paths: options.PathsArgument,
    strokes: Annotated[
        Path, Option(help="A folder with a PNG at each painted image's relative path. 0 is unpainted.")
    ],
    out: options.OutOption,
    classes: Annotated[
        str,
        Option(help="The names of values 1, 2 and so on. To say how one counts, write flat=differentiated."),
    ] = "ground,colony,differentiated",
    channel: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
) -> None:
    """Teach a region map from strokes, for `cellqc measure --map`."""
    from cellqc import api

    load_settings = api.LoadSettings(depth, protein=channel, bit_depth=bit_depth)
    with show_progress_bar() as progress:
        training_result = api.paint(paths, strokes, classes, out, loading=load_settings, progress=progress)
    for name in training_result.unmatched:
        print_note(f"{name} was not used, because no image has its name.")
    for label, segmentation_class in enumerate(training_result.map.classes, 1):
        role_text = (
            "has no strokes"
            if segmentation_class.name in training_result.unpainted
            else f"counts as {_ROLE_DESCRIPTIONS[segmentation_class.role]}"
        )
        print_note(f"Class {label}, {segmentation_class.name}, {role_text}.")
    if score := training_result.score:
        print_note(f"On fields held out in turn, the map agrees with {score.agreement:.0%} of the strokes.")
    else:
        print_note("The map has no score, because no class is painted on two fields.")
    print_note(f"Saved {out}. Fields painted: {training_result.map.field_count}.")
