"""A pixel classifier's file, and the class list of exported annotations."""

from typing import Any, Literal

from typing_extensions import TypedDict

from cellqc.storage.schemas.common import LoadSettings
from cellqc.storage.schemas.document import Document

FORMAT = 1


class ExportedClass(TypedDict):
    """An entry of `classes.json`. People also write this file by hand, so other keys are ignored."""

    name: str
    role: Literal["ground", "colony", "differentiated", "feeder", "other"]


class SegmentationClass(ExportedClass, Document):
    pass


class Header(Document):
    """`map.json`."""

    format: int
    name: str
    version: int
    classes: list[SegmentationClass]
    fields: int
    loading: LoadSettings
    tokens: dict[str, Any]


class Correction(Document):
    """The arrays of `correction.safetensors`."""

    start: Any
    slopes: Any
    offsets: Any
