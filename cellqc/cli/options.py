"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DataArgument = Annotated[
    Path,
    Argument(
        help="Labelled images (a folder or zip), or a CSV of features with a `label` column.", exists=True
    ),
]
PathsArgument = Annotated[list[Path], Argument(help="Image files, folders or zips.")]
OutOption = Annotated[Path, Option(help="The file to write.", dir_okay=False)]
LabelsOption = Annotated[
    Path | None,
    Option(
        help="A CSV or xlsx table of file names and labels. Or, where folders are unclear, the classes: keep,discard."
    ),
]
RecipeOption = Annotated[str, Option(help="A recipe's name; `cellqc recipes` lists them.")]
SeedOption = Annotated[int, Option(help="Fixes every random choice.", min=0, max=2**31)]
GroupsOption = Annotated[
    str, Option(help="Images that share a fold: auto, none, line, plate, or a regular expression.")
]
FoldsOption = Annotated[int, Option(help="The number of cross-validation folds.", min=2)]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
NucleusOption = Annotated[
    str | None, Option(help="The nuclear stain: a channel number or a piece of the file name.")
]
ProteinOption = Annotated[
    str | None,
    Option("--protein", "--channel", help="The protein stain or, without --nucleus, the one channel to use."),
]
DepthOption = Annotated[
    Literal["sharpest", "max", "mean", "each"],
    Option(help="How a stack becomes one picture. With each, every slice is an image."),
]
BitDepthOption = Annotated[
    int | None, Option(help="The camera's bit depth, for 16-bit files that do not declare it.", min=8, max=16)
]
FindOption = Annotated[
    str | None, Option("--find", help="Grade what this finds (colonies, cells, ...), not fields.")
]
ProjectOption = Annotated[
    str | None, Option(help="A project in the dashboard. Default: the one opened last.")
]
SchedulerOption = Annotated[
    str | None, Option(help="The address of a Dask scheduler to run on.", metavar="ADDRESS")
]
