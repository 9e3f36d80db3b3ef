"""Validation and atomic writing of user-requested output files.

Outputs are checked before the run. An output replaces only an earlier output of the same kind: never an
input, a photograph, a user's workbook or table, or a read-only or open file.
"""

import io
import os
import stat
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cellqc.core.errors import InvalidOutputError, InvalidTableError
from cellqc.core.filesystem import create_temporary_path, write_atomically
from cellqc.io.formats import IMAGE_SUFFIXES, is_image
from cellqc.metadata.tables import read_table
from cellqc.reports.tables import OUTPUT_MARKER, to_csv, to_workbook

OptionalPaths = str | Path | Iterable[str | Path | None] | None

# The member that identifies each kind of zip.
_KIND_BY_ZIP_MEMBER = {"model.json": "model", "map.json": "map", "project.sqlite": "project"}
_KIND_BY_TEXT_SUFFIX = {".csv": "table", ".tsv": "table", ".html": "report", ".htm": "report"}
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
# Tables that CellQC writes can have grades and wells too, but only they have one of these columns.
_GENERATED_TABLE_COLUMNS = {"in_training", "field_confluence", "cut_by_frame", "colony_share", "digest"}
_MAX_USER_TABLE_BYTES = 20_000_000


def check_outputs(
    inputs: OptionalPaths = None,
    *,
    table: OptionalPaths = None,
    report: OptionalPaths = None,
    image: OptionalPaths = None,
    mosaic: OptionalPaths = None,
    model: OptionalPaths = None,
    map: OptionalPaths = None,
    project: OptionalPaths = None,
) -> None:
    """Raise `InvalidOutputError` unless every output can be written without data loss. It modifies
    nothing.

    Each argument is a path, several paths or None. Pass all of a run's outputs in one call, by their kind.
    """
    paths_by_kind = {"table": table, "report": report, "picture": image, "model": model, "map": map}
    paths_by_kind |= {"project": project, "mosaic": mosaic}
    input_keys = {_get_file_key(path) for path in _to_path_list(inputs)}
    output_paths: dict[object, Path] = {}
    for kind, paths in paths_by_kind.items():
        for path in _to_path_list(paths):
            if (file_key := _get_file_key(path)) in input_keys:
                raise InvalidOutputError("input", f"{path} is one of the inputs. Choose another name.")
            if file_key in output_paths:
                raise InvalidOutputError("twice", f"{path} is named for two outputs. Give each its own name.")
            output_paths[file_key] = path
            _check_suffix(path, kind)
            if os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises where access is denied)
                _check_replaceable(path, kind)
    for directory in {Path(os.path.realpath(path)).parent for path in output_paths.values()}:
        _check_directory(directory, output_paths)


def write_table(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """Write a workbook if the name ends in .xlsx, and CSV otherwise."""
    check_outputs(table=path)
    _write_bytes(path, (to_workbook if Path(path).suffix.lower() == ".xlsx" else to_csv)(rows, columns))


def write_report(path: Path, html: str) -> None:
    check_outputs(report=path)
    _write_bytes(path, html.encode(errors="replace"))


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write 8-bit or 16-bit `pixels` as a PNG, with a marker that distinguishes it from a photograph."""
    if Path(path).exists():
        _check_replaceable(Path(path), "picture")
    png_info, png = PngInfo(), io.BytesIO()
    png_info.add_text("Software", OUTPUT_MARKER.decode())
    Image.fromarray(pixels).save(png, "PNG", pnginfo=png_info, compress_level=1)
    _write_bytes(path, png.getvalue(), durable=False)


def write_ome_tiff(path: Path, pixels: np.ndarray, is_rgb: bool, pixel_size_um: float | None) -> None:
    """Write a mosaic of height x width x channels, with a mark by which a later run recognizes it."""
    check_outputs(mosaic=path)
    metadata: dict[str, Any] = {"axes": "YXS" if is_rgb else "CYX"}
    if pixel_size_um:
        metadata |= {"PhysicalSizeX": pixel_size_um, "PhysicalSizeY": pixel_size_um}
    with write_atomically(Path(path)) as temporary_path:
        tifffile.imwrite(
            temporary_path,
            pixels if is_rgb else np.moveaxis(pixels, 2, 0),
            ome=True,
            photometric="rgb" if is_rgb else "minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            software=OUTPUT_MARKER.decode(),
            metadata=metadata,
        )


def _write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    with write_atomically(Path(path), durable) as temporary_path:
        temporary_path.write_bytes(content)


def _to_path_list(paths: OptionalPaths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths or ()) if path]


def _get_file_key(path: Path) -> object:
    """Return a key that is equal for all paths to one file. It ignores case, as Windows and macOS do."""
    with suppress(OSError):
        if (file_stat := path.stat()).st_ino:
            return file_stat.st_dev, file_stat.st_ino
    return os.path.realpath(path).casefold()


def _check_suffix(path: Path, kind: str) -> None:
    suffix = path.suffix.lower()
    has_wrong_image_suffix = suffix in IMAGE_SUFFIXES and kind not in ("picture", "mosaic")
    if has_wrong_image_suffix or (suffix in _WORKBOOK_SUFFIXES and (kind, suffix) != ("table", ".xlsx")):
        advice = "End the name in .xlsx or .csv" if kind == "table" else "Choose another name"
        raise InvalidOutputError("name", f"CellQC cannot write a {kind} as {path.name}. {advice}.")


def _check_directory(directory: Path, output_paths: Mapping[object, Path]) -> None:
    for ancestor in directory, *directory.parents:
        if _get_file_key(ancestor) in output_paths:
            raise InvalidOutputError(
                "twice", f"{ancestor} is named as both a file and a folder. Give each its own name."
            )
        if os.path.lexists(ancestor):
            break
    try:
        # Not `tempfile`, which on Windows retries almost indefinitely after a `PermissionError`.
        (probe := create_temporary_path(ancestor)).touch()
        probe.unlink()
    except OSError as error:
        raise InvalidOutputError(
            "folder", f"Nothing can be written in {ancestor} ({error.strerror}). Choose another folder."
        ) from error


def _check_replaceable(path: Path, kind: str) -> None:
    if not path.is_file():
        raise InvalidOutputError("not a file", f"{path} is a folder or a device. Give the name of a file.")
    if not path.stat().st_mode & stat.S_IWUSR:
        raise InvalidOutputError("read-only", f"{path} is read-only. Choose another name.")
    if _is_open(path):
        raise InvalidOutputError(
            "open",
            f"{path} is open in another program, or is not yours to change. Close it, or choose another name.",
        )
    if (existing_kind := _detect_file_kind(path) or kind) != kind:
        raise InvalidOutputError(
            "foreign",
            f"{path} is a {existing_kind}, and would be lost. Move it away, or choose another place.",
        )


def _is_open(path: Path) -> bool:
    """Windows denies write access to an open file. Elsewhere, Excel and LibreOffice create a lock file
    beside it.
    """
    try:
        path.open("r+b").close()
    except OSError:
        return True
    lock_names = f"~${path.name}", f".~lock.{path.name}#"
    return os.name != "nt" and any(os.path.lexists(path.with_name(lock_name)) for lock_name in lock_names)


def _detect_file_kind(path: Path) -> str | None:
    """Return the file's output kind, a description if it is not an output, or None if it is empty or
    unrecognized.
    """
    with path.open("rb") as file:
        header = file.read(1024)
    if not header:
        return None
    if is_image(path):
        if _is_generated_mosaic(path):
            return "mosaic"
        return (
            "picture" if b"tEXtSoftware\0" + OUTPUT_MARKER in header else "picture that CellQC did not write"
        )
    if header.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if archive.comment == OUTPUT_MARKER:
                return "table"
            for member in _KIND_BY_ZIP_MEMBER.keys() & archive.namelist():
                return _KIND_BY_ZIP_MEMBER[member]
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return "workbook that someone has saved"
    if _is_user_table(path):
        return "table of labels or wells"
    if b"\0" in header or header.startswith(b"%PDF"):
        return "file of another kind"
    return _KIND_BY_TEXT_SUFFIX.get(path.suffix.lower())


def _is_generated_mosaic(path: Path) -> bool:
    with suppress(tifffile.TiffFileError, IndexError), tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.software == OUTPUT_MARKER.decode()
    return False


def _is_user_table(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or path.stat().st_size > _MAX_USER_TABLE_BYTES:
        return False
    try:
        table = read_table(path)
        has_annotation_column = any(table.find_column(role) is not None for role in ("label", "well", "line"))
    except InvalidTableError:
        return False
    return has_annotation_column and not _GENERATED_TABLE_COLUMNS.intersection(table.header)
