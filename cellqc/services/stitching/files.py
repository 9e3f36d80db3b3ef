"""Stitching images that are in no project, and writing their mosaics."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from joblib import parallel_config

from cellqc.core.errors import InvalidOutputError, InvalidParameterError, UnreadableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.specimens import StitchConstraints, find_layouts, read_field
from cellqc.io.discovery import discover_images
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.registration.mosaic import MosaicLayout, check_mosaic_size
from cellqc.reports.outputs import check_outputs, write_ome_tiff, write_table
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.stitching.export import count_channels, export_mosaic

TABLE_NAME = "tiles.csv"
TILE_COLUMNS = ("file", "mosaic", "x", "y", "repeat", "reason")
# Mosaics with more pixels are written one at a time, to bound memory.
_MAX_CONCURRENT_PIXELS = 25_000_000


def stitch_files(
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    scale: float = 1.0,
    flatten: bool = True,
    detach: Sequence[str] = (),
    attach: Sequence[tuple[str, str]] = (),
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    progress: ProgressCallback = ignore_progress,
) -> list[dict[str, Any]]:
    """Join overlapping fields into mosaics. Returns a row for each input, as in `tiles.csv`.

    out      A directory for `tiles.csv` and an OME-TIFF of each mosaic. With None, nothing is written.
    scale    The size of the written mosaics, above 0 and at most 1. `x` and `y` stay at full resolution.
    flatten  Whether to correct exposure and vignetting. Turn it off to keep intensities as recorded.
    detach   Values of `file` that are to join no mosaic automatically.
    attach   Pairs of values of `file` that belong to one mosaic.
    """
    if not 0 < scale <= 1:
        raise InvalidParameterError(f"scale must be above 0 and at most 1, got {scale}.")
    input_paths = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if out is not None:
        _check_output_directory(Path(out), input_paths)
    sources, cache = discover_images(input_paths, loading), get_feature_cache()
    constraints = _resolve_constraints(sources, detach, attach)
    layouts = find_layouts(sources, loading, cache, progress, constraints)
    multi_field_layouts = [layout for layout in layouts if len(layout.members) > 1]
    mosaics = {
        f"mosaic-{mosaic_number:03}.ome.tif": layout
        for mosaic_number, layout in enumerate(multi_field_layouts, 1)
    }

    rows: list[dict[str, Any]] = [
        {"file": source.name, "mosaic": "", "x": None, "y": None, "repeat": False, "reason": ""}
        for source in sources
    ]
    for name, layout in mosaics.items():
        for member, (x, y) in zip(layout.members, layout.offsets, strict=True):
            rows[member] |= {"mosaic": name, "x": x, "y": y, "repeat": member in layout.repeats}
    for index in set(range(len(sources))).difference(*(layout.members for layout in layouts)):
        if isinstance(failed_source := read_field(sources[index], loading, cache), ImageSource):
            rows[index]["reason"] = failed_source.reason

    if out is not None:
        _write_mosaics(Path(out), mosaics, sources, loading, scale, flatten, progress)
        # A run that read nothing leaves the table of an earlier one as it was.
        if layouts or not Path(out, TABLE_NAME).exists():
            write_table(Path(out, TABLE_NAME), rows, TILE_COLUMNS)
    if not layouts:
        raise UnreadableImageError(
            " ".join(["No image could be read.", *(f"{row['file']}: {row['reason']}" for row in rows[:1])])
        )
    return rows


def _check_output_directory(directory: Path, input_paths: list[Path]) -> None:
    if any(Path(os.path.realpath(directory)).is_relative_to(os.path.realpath(path)) for path in input_paths):
        raise InvalidParameterError(
            f"Put {directory} outside the folder of images, or its mosaics would be read as images."
        )
    table_path = directory / TABLE_NAME
    check_outputs(input_paths, table=table_path)
    # The file name is fixed, so an existing table with other columns is the user's and must not be
    # overwritten.
    if table_path.exists():
        with table_path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.readline(1000).strip() not in ("", ",".join(TILE_COLUMNS)):
                raise InvalidOutputError(
                    "foreign",
                    f"{table_path} was not written by CellQC's stitching, and would be lost. Choose another folder.",
                )


def _resolve_constraints(
    sources: Sequence[ImageSource], detach: Sequence[str], attach: Sequence[tuple[str, str]]
) -> StitchConstraints:
    indices = {source.name: index for index, source in enumerate(sources)}

    def get_index(name: str) -> int:
        if name not in indices:
            raise InvalidParameterError(
                f"No input is named {name!r}. Use a name from the `file` column of {TABLE_NAME}."
            )
        return indices[name]

    return StitchConstraints(
        {get_index(name) for name in detach},
        [(get_index(first), get_index(second)) for first, second in attach],
    )


def _write_mosaics(
    directory: Path,
    mosaics: dict[str, MosaicLayout],
    sources: Sequence[ImageSource],
    load_settings: LoadSettings,
    scale: float,
    flatten: bool,
    progress: ProgressCallback,
) -> None:
    """Every size and path is checked before the first file is written."""
    shapes = {name: layout.get_scaled_shape(scale) for name, layout in mosaics.items()}
    for name, layout in mosaics.items():
        check_mosaic_size(shapes[name], count_channels(sources[layout.members[0]], load_settings))
    input_files = [path for source in sources for path in (source.path, source.nucleus_path)]
    check_outputs(input_files, mosaic=[directory / name for name in mosaics])

    def write_mosaic(name: str) -> None:
        write_ome_tiff(
            directory / name,
            *export_mosaic(mosaics[name], sources, load_settings, get_feature_cache(), scale, flatten),
        )

    is_large = any(height * width > _MAX_CONCURRENT_PIXELS for height, width in shapes.values())
    with parallel_config("sequential" if is_large else "threading"):
        list(map_parallel(write_mosaic, list(mosaics), "Writing mosaics", progress))
