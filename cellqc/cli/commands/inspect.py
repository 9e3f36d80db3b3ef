from pathlib import Path
from typing import Annotated

from typer import Argument

from cellqc.cli.options import DepthOption, JsonOption, NucleusOption, ProteinOption
from cellqc.cli.output import print_json


def command(
    file: Annotated[Path, Argument(help="An image file.")],
    nucleus: NucleusOption = None,
    protein: ProteinOption = None,
    depth: DepthOption = "sharpest",
    as_json: JsonOption = False,
) -> None:
    """Show a file's axes, bit depth and pixel size, and what would be graded."""
    from cellqc import api
    from cellqc.metadata.table_matching import format_list

    inspection = api.inspect(file, api.LoadSettings(depth, nucleus, protein))
    if as_json:
        print_json(inspection)
        return
    print(f"{inspection['file']}: {inspection['format']}")
    for series in inspection["series"]:
        pixel_size_um = series["pixel_size_um"]
        properties = [
            f"{series['axes']} {' x '.join(map(str, series['shape']))}",
            f"{series['dtype']} read as {series['bit_depth']}-bit",
            *(["values {:g} to {:g}".format(*series["range"])] if series["range"] else []),
            f"pixels of {pixel_size_um:.4g} µm" if pixel_size_um else "pixel size unknown",
        ]
        print("  " + ", ".join(properties))
    graded = inspection["graded"]
    image_count = len(graded["images"])
    kind = f"{graded['channels']} channels" if graded["kind"] == "channels" else graded["kind"]
    plane_text = f", {graded['depth']} plane" if graded["depth"] else ""
    print(
        f"Graded as {image_count} image{'s' * (image_count > 1)} ({graded['width']} x {graded['height']}, {kind}{plane_text}):"
    )
    print("  " + format_list(graded["images"]))
    if graded["note"]:
        print(graded["note"])
