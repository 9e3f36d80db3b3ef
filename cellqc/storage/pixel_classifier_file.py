"""A pixel classifier file: one zip of JSON and arrays. Loading it executes no code from the file."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from cellqc.core.errors import IncompatibleModelError, InvalidParameterError
from cellqc.core.filesystem import ZIP_ERRORS, write_atomically
from cellqc.encoders.field_tokens import FieldTokens, get_tokens_provenance
from cellqc.encoders.view import compute_token_grid
from cellqc.io.image_data import ImageData
from cellqc.io.source import READER_VERSION, decode_load_settings, encode_load_settings
from cellqc.segmentation.semantic.perceptron import Perceptron
from cellqc.segmentation.semantic.pretrained import (
    PretrainedSegmenter,
    get_pretrained_encoder,
    load_pretrained_segmenter,
)
from cellqc.segmentation.semantic.result import SegmentationClass
from cellqc.segmentation.trainable.classes import MAX_CLASS_COUNT, check_classes
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.pixel_classifier_file import FORMAT, Correction, ExportedClass, Header

PIXEL_CLASSIFIER_SUFFIX = ".cellqcmap"
MAX_PIXEL_CLASSIFIER_BYTES = 64 * 2**20
_HEADER_MEMBER, _CORRECTION_MEMBER = "map.json", "correction.safetensors"
_HEAD_MEMBER, _EDGES_MEMBER = "head.safetensors", "edges.safetensors"


def encode_classes(classes: Iterable[SegmentationClass]) -> list[ExportedClass]:
    return [
        {"name": segmentation_class.name, "role": segmentation_class.role} for segmentation_class in classes
    ]


def decode_classes(stored: Iterable[ExportedClass]) -> list[SegmentationClass]:
    return [SegmentationClass(name=entry["name"], role=entry["role"]) for entry in stored]


def serialize_pixel_classifier(pixel_classifier: PaintedMap) -> bytes:
    """Return the file's contents. They include the pretrained weights, so a later release segments
    identically.
    """
    header = {
        "format": FORMAT,
        "name": pixel_classifier.name,
        "version": pixel_classifier.version,
        "classes": encode_classes(pixel_classifier.classes),
        "fields": pixel_classifier.field_count,
        "loading": encode_load_settings(pixel_classifier.load_settings),
        "tokens": get_tokens_provenance(pixel_classifier.encoder),
    }
    correction = {
        "start": np.ascontiguousarray(pixel_classifier.prior_matrix),
        "slopes": np.ascontiguousarray(pixel_classifier.coefficients),
        "offsets": np.ascontiguousarray(pixel_classifier.intercepts),
    }
    members = {
        _HEADER_MEMBER: dump_document(Header, header, _HEADER_MEMBER, indent=1).encode(),
        _CORRECTION_MEMBER: safetensors.numpy.save(correction),
        _HEAD_MEMBER: pixel_classifier.base.head.to_bytes(),
        _EDGES_MEMBER: pixel_classifier.base.edges.to_bytes(),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member, content in members.items():
            # A default ZipInfo has a fixed timestamp, so the output is deterministic.
            archive.writestr(zipfile.ZipInfo(member), content)
    return buffer.getvalue()


def save_map(painted: PaintedMap, path: str | Path) -> None:
    """Write the pixel classifier `painted` to the file `path`."""
    with write_atomically(Path(path)) as partial:
        partial.write_bytes(serialize_pixel_classifier(painted))


def load_map(path: str | Path, name: str = "") -> PaintedMap:
    """Load the pixel classifier at `path`. `name` identifies it in error messages."""
    path = Path(path)
    if not path.is_file():
        raise IncompatibleModelError(f"There is no map file at {path}.")
    with path.open("rb") as file:
        return deserialize_pixel_classifier(file.read(MAX_PIXEL_CLASSIFIER_BYTES + 1), name or path.name)


def deserialize_pixel_classifier(file_bytes: bytes, name: str) -> PaintedMap:
    """Load a pixel classifier from `file_bytes`. `name` identifies it in error messages."""
    size_error = IncompatibleModelError(
        f"{name} holds over {MAX_PIXEL_CLASSIFIER_BYTES >> 20} MB, which is more than any map."
    )
    if len(file_bytes) > MAX_PIXEL_CLASSIFIER_BYTES:
        raise size_error
    try:
        with zipfile.ZipFile(io.BytesIO(file_bytes)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_PIXEL_CLASSIFIER_BYTES:
                raise size_error
            return _read_pixel_classifier(archive, name)
    except (*ZIP_ERRORS, SafetensorError, InvalidParameterError, OSError) as error:
        raise IncompatibleModelError(
            f"{name} is not a painted map, or is damaged or cut short. Copy or export it again."
        ) from error


def _read_pixel_classifier(archive: zipfile.ZipFile, name: str) -> PaintedMap:
    if "model.json" in archive.namelist():
        raise IncompatibleModelError(f"{name} is a model that grades images, not a painted map.")
    raw_header = json.loads(archive.read(_HEADER_MEMBER))
    if raw_header["format"] > FORMAT or raw_header["loading"]["reading"] > READER_VERSION:
        raise IncompatibleModelError(f"{name} was made by a newer CellQC. Upgrade CellQC to use it.")
    header = validate_document(Header, raw_header, _HEADER_MEMBER)
    classes = tuple(decode_classes(header["classes"]))
    check_classes(classes[:MAX_CLASS_COUNT])
    if header["tokens"] != get_tokens_provenance(get_pretrained_encoder()):
        raise IncompatibleModelError(
            f"{name} was made by a CellQC that reads images in another way. Make it again from its strokes."
        )
    correction = validate_document(
        Correction, safetensors.numpy.load(archive.read(_CORRECTION_MEMBER)), _CORRECTION_MEMBER
    )
    pixel_classifier = PaintedMap(
        classes,
        PretrainedSegmenter(
            Perceptron.from_bytes(archive.read(_HEAD_MEMBER)),
            Perceptron.from_bytes(archive.read(_EDGES_MEMBER)),
        ),
        prior_matrix=correction["start"],
        coefficients=correction["slopes"],
        intercepts=correction["offsets"],
        field_count=header["fields"],
        name=header["name"],
        version=header["version"],
        load_settings=decode_load_settings(header["loading"]),
    )
    _validate_weights(pixel_classifier)
    return pixel_classifier


def _validate_weights(pixel_classifier: PaintedMap) -> None:
    """Segment a small image, so that inconsistent weights fail on loading and not during a batch."""
    image = ImageData.from_array(np.eye(56, dtype=np.uint8) + 100)
    grid_shape, token_dimension = (
        compute_token_grid(image.shape, pixel_classifier.encoder.patch_size),
        len(load_pretrained_segmenter().head.layers[0][0]),
    )
    tokens = FieldTokens(
        np.ones((*grid_shape, token_dimension), np.float16), np.ones(grid_shape, bool), image.shape
    )
    if not np.isfinite(pixel_classifier.segment(image, tokens).uncertainty).all():
        raise ValueError("The weights produce non-finite output.")
