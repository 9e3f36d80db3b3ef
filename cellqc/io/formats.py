"""Format detection from a file's signature, and dispatch to the format's reader."""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from cellqc.core.errors import (
    CellQCError,
    ImageReaderError,
    LimitExceededError,
    NotAnImageError,
    UnreadableImageError,
)
from cellqc.io import limits
from cellqc.io.file_handle_cache import open_cached_stacks
from cellqc.io.source import READER_VERSION
from cellqc.io.stack import ImageStack

_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<JPEG>\xff\xd8\xff)|(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<CZI>ZISRAWFILE)|(?P<ND2>\xda\xce\xbe\x0a)"
    rb"|(?P<LIF>\x70\0\0\0.{4}\x2a)|(?P<ZIP>PK\x03\x04|PK\x05\x06)",
    re.DOTALL,
)
_READER_MODULES = {"TIFF": "tiff", "CZI": "zeiss", "ND2": "nikon", "LIF": "leica"}
SINGLE_FRAME_FORMATS = ("PNG", "JPEG", "BMP")
IMAGE_SUFFIXES = frozenset(
    [".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm", ".czi", ".nd2", ".lif"]
)
_UNSUPPORTED_IMAGE_SUFFIXES = frozenset(
    [".gif", ".webp", ".heic", ".avif", ".jp2", ".oir", ".oib", ".vsi", ".ims", ".zvi", ".dv", ".dcm"]
)
_JPEG_2000_SIGNATURE = b"\0\0\0\x0cjP  "
# These indicate a bug, regardless of the file.
_PROGRAMMING_ERRORS = (TypeError, AttributeError, NameError, ImportError, NotImplementedError)
# These indicate corruption if a decoder raised them, and a bug if CellQC did.
_AMBIGUOUS_ERRORS = (ValueError, LookupError, ArithmeticError, AssertionError, StopIteration)
CORRUPT_FILE_MESSAGE = "The file is damaged, cut short or still being written. Copy or export it again."


def detect_format(path: Path) -> str:
    """Return the format's name, such as "TIFF" or "ZIP". The suffix only selects the error message for
    other files.
    """
    try:
        if path.exists() and not path.is_file():
            raise NotAnImageError("This is not an ordinary file.")
        with path.open("rb") as file:
            header = file.read(32)
    except FileNotFoundError:
        raise UnreadableImageError(
            "The file was not found. Check the path, and that its drive is connected."
        ) from None
    except OSError as error:
        raise UnreadableImageError(f"The file cannot be opened: {error.strerror}.") from error
    if (signature := _SIGNATURES.match(header)) and signature.lastgroup:
        return signature.lastgroup
    suffix = path.suffix.lower()
    if suffix == ".nd2" and header.startswith(_JPEG_2000_SIGNATURE):
        raise UnreadableImageError(
            "This is a legacy ND2 file (JPEG 2000), which CellQC does not read. Save it again from a recent "
            "NIS-Elements, or export it as TIFF."
        )
    if suffix in IMAGE_SUFFIXES or suffix == ".zip":
        problem = f"does not hold what its name ({suffix}) says" if header else "is empty"
        raise UnreadableImageError(f"The file {problem}. Copy or export it again.")
    if suffix in _UNSUPPORTED_IMAGE_SUFFIXES:
        raise UnreadableImageError(f"CellQC does not read {suffix} files. Export the image as TIFF or PNG.")
    raise NotAnImageError("This is not an image.")


def is_image(path: Path) -> bool:
    try:
        return detect_format(path) != "ZIP"
    except UnreadableImageError:
        return False


@contextmanager
def open_stacks(path: Path, reader_version: int = READER_VERSION) -> Iterator[list[ImageStack]]:
    """Yield the file's series. Any exception raised while they are in use is converted to a `CellQCError`."""
    format_name = detect_format(path)
    if format_name == "ZIP":
        raise NotAnImageError("This is not an image.")
    try:
        reader = import_module(f"cellqc.io.readers.{_READER_MODULES.get(format_name, 'raster')}")
    except ImportError as error:
        raise ImageReaderError(
            f"The reader of {format_name} files ({error.name}) is not available on this computer. The file may well "
            "be sound. Export the image as OME-TIFF."
        ) from error
    try:
        with open_cached_stacks(path, reader_version, reader.open_stacks) as stacks:
            if not stacks:
                raise UnreadableImageError(CORRUPT_FILE_MESSAGE)
            limits.check_plane_count(sum(stack.plane_count for stack in stacks))
            yield stacks
    except CellQCError:
        raise
    except MemoryError:
        raise LimitExceededError(
            "There is not enough memory to open it. Export it in smaller parts."
        ) from None
    except Exception as error:  # Decoders raise almost any exception on a corrupt file.
        raise _translate_reader_error(error, format_name) from error


def _translate_reader_error(error: Exception, format_name: str) -> UnreadableImageError:
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return UnreadableImageError(f"The file cannot be read: {error.strerror}.")
    *_, (innermost_frame, _) = traceback.walk_tb(error.__traceback__)
    is_raised_by_cellqc = innermost_frame.f_globals.get("__name__", "").startswith("cellqc.")
    if isinstance(error, _PROGRAMMING_ERRORS) or (
        is_raised_by_cellqc and isinstance(error, _AMBIGUOUS_ERRORS)
    ):
        return ImageReaderError(
            f"CellQC failed to read this {format_name} file ({type(error).__name__}: {error}). If other programs "
            "open it, the fault is CellQC's: please report it, and export the image as TIFF meanwhile."
        )
    return UnreadableImageError(CORRUPT_FILE_MESSAGE)
