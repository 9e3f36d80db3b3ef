"""Running a registered segmenter according to the capabilities that its entry declares."""

from inspect import signature
from pkgutil import resolve_name
from typing import Any

from cellqc import registry
from cellqc.core.errors import InvalidParameterError
from cellqc.encoders.base import Encoder, get_encoder
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.registry import Part
from cellqc.registry.types import AdjustableParameter, SegmenterEntry
from cellqc.segmentation.semantic.result import SemanticSegmentation, SemanticSegmenter


def segment_objects(
    image: ImageData, segmenter: Part, segmentation: SemanticSegmentation | None = None
) -> list[ObjectMask]:
    """Return the objects in `image`. A semantic segmenter extracts them from `segmentation`, if that is
    given.
    """
    entry = registry.get_segmenter(segmenter.name)
    settings = entry.settings | segmenter.settings
    if semantic_segmenter := select_semantic_segmenter(segmenter):
        settings = {name: value for name, value in settings.items() if name not in _get_semantic_names(entry)}
        return entry.load()(image, segmentation or semantic_segmenter.segment(image), **settings)
    return entry.load()(image, **settings | _get_encoder_argument(entry))


def select_semantic_segmenter(
    segmenter: Part, replacement: SemanticSegmenter | None = None
) -> SemanticSegmenter | None:
    """The `SemanticSegmenter` from whose output `segmenter` extracts its objects, or None if it is not semantic.

    `replacement` is returned unless it is a pixel classifier and `segmenter` accepts none.
    """
    entry = registry.get_segmenter(segmenter.name)
    if entry.semantic is None:
        return None
    if replacement and (entry.accepts_pixel_classifier or not replacement.is_pixel_classifier):
        return replacement
    settings = entry.settings | segmenter.settings
    arguments = {name: settings[name] for name in entry.semantic.parameter_names if name in settings}
    return resolve_name(entry.semantic.factory_target)(**arguments | _get_encoder_argument(entry))


def get_segmenter_encoder(segmenter: Part) -> Encoder | None:
    encoder_name = registry.get_segmenter(segmenter.name).encoder
    return get_encoder(encoder_name) if encoder_name else None


def remove_semantic_settings(segmenter: Part) -> Part:
    """`segmenter` without the settings of its `SemanticSegmenter`, which do not apply to a pixel classifier."""
    semantic_names = _get_semantic_names(registry.get_segmenter(segmenter.name))
    return Part(
        segmenter.name,
        {name: value for name, value in segmenter.settings.items() if name not in semantic_names},
    )


def list_adjustable_parameters(
    segmenter: Part, semantic_segmenter: SemanticSegmenter | None = None
) -> list[AdjustableParameter]:
    """The parameters that have an effect when `segmenter` runs with `semantic_segmenter`."""
    entry = registry.get_segmenter(segmenter.name)
    inactive_names = _get_inactive_names(entry, semantic_segmenter)
    return [parameter for parameter in entry.adjustable_parameters if parameter.name not in inactive_names]


def validate_segmenter_settings(segmenter: Part, semantic_segmenter: SemanticSegmenter | None = None) -> None:
    """Raise `InvalidParameterError` for a setting that `segmenter` lacks, or that has no effect with `semantic_segmenter`."""
    entry = registry.get_segmenter(segmenter.name)
    positional_count = 2 if entry.semantic else 1
    parameter_names = {
        *list(signature(entry.load()).parameters)[positional_count:],
        *_get_semantic_names(entry),
    }
    if unknown_names := segmenter.settings.keys() - (parameter_names - {"encoder"}):
        raise InvalidParameterError(
            f"The finder {entry.name!r} has no setting called {', '.join(sorted(unknown_names))}."
        )
    for name in _get_inactive_names(entry, semantic_segmenter):
        if segmenter.settings.get(name):
            raise InvalidParameterError(
                f"A painted map has no {name}. To take in other cells, paint some of them."
            )


def _get_semantic_names(entry: SegmenterEntry) -> tuple[str, ...]:
    return entry.semantic.parameter_names if entry.semantic else ()


def _get_inactive_names(
    entry: SegmenterEntry, semantic_segmenter: SemanticSegmenter | None
) -> tuple[str, ...]:
    is_replaced = (
        semantic_segmenter is not None
        and semantic_segmenter.is_pixel_classifier
        and entry.accepts_pixel_classifier
    )
    return _get_semantic_names(entry) if is_replaced else ()


def _get_encoder_argument(entry: SegmenterEntry) -> dict[str, Any]:
    return {"encoder": get_encoder(entry.encoder)} if entry.encoder else {}
