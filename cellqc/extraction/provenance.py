"""The provenance of a feature vector or a segmentation: everything that determines it, apart from the
image.

Cache keys and model files both include it, so a change in any step invalidates both.
"""

import json
from collections.abc import Sequence
from typing import Any

from cellqc import registry
from cellqc.core.errors import IncompatibleModelError
from cellqc.encoders.base import get_encoder
from cellqc.encoders.field_tokens import get_tokens_provenance
from cellqc.features.matrix import get_encoder_name
from cellqc.io.source import LoadSettings, encode_load_settings
from cellqc.registry import Part, Recipe
from cellqc.segmentation.dispatch import select_semantic_segmenter
from cellqc.segmentation.semantic.result import SemanticSegmenter

# JSON data: the `kind`, `name`, `version` and `settings` of each step from a file to its result.
Provenance = list[dict[str, Any]]


def build_provenance(
    load_settings: LoadSettings,
    segmenter: Part | None = None,
    descriptors: Sequence[Part] = (),
    semantic_segmenter: SemanticSegmenter | None = None,
) -> Provenance:
    """Return the provenance of these steps' output. With `load_settings` alone, it is that of the pixels."""
    settings = encode_load_settings(load_settings)
    steps = [_create_step("loader", "images", settings.pop("reading"), settings)]
    if semantic_segmenter:
        steps.append(_create_step("map", "regions", semantic_segmenter.provenance))
    if segmenter:
        steps += _list_segmenter_steps(segmenter)
    for descriptor in descriptors:
        steps += _list_descriptor_steps(descriptor)
    # Round-trip through JSON, so that the result equals a copy read from a file.
    return json.loads(json.dumps(steps))


def build_recipe_provenance(recipe: Recipe, load_settings: LoadSettings) -> Provenance:
    """Return the provenance of the feature vectors of `recipe`."""
    return build_provenance(load_settings, recipe.regions, recipe.descriptors)


def check_provenance_unchanged(
    stored_provenance: Provenance, recipe: Recipe, load_settings: LoadSettings, model_name: str
) -> None:
    """Raise `IncompatibleModel` if `stored_provenance` differs from the current provenance of `recipe`."""
    current_provenance = build_recipe_provenance(recipe, load_settings)
    if changed_steps := [
        step
        for step in (*current_provenance, *stored_provenance)
        if step not in stored_provenance or step not in current_provenance
    ]:
        raise IncompatibleModelError(
            f"{model_name} was made by another version of CellQC, whose {changed_steps[0]['kind']} "
            f"“{changed_steps[0]['name']}” worked differently. Its grades would change, so use that version, "
            "or train the model again."
        )


def _list_segmenter_steps(segmenter: Part) -> Provenance:
    entry = registry.get_segmenter(segmenter.name)
    steps = [_create_step("finder", entry.name, entry.version, entry.settings | segmenter.settings)]
    if entry.encoder:
        steps.append(_create_encoder_step(entry.encoder))
    # With default settings, since the first step already records the others.
    if semantic_segmenter := select_semantic_segmenter(Part(entry.name)):
        steps.append(_create_step("map", "regions", semantic_segmenter.provenance))
    return steps


def _list_descriptor_steps(descriptor: Part) -> Provenance:
    entry = registry.get_descriptor(descriptor.name)
    settings = entry.settings | descriptor.settings
    steps = [_create_step("descriptor", entry.name, entry.version, settings)]
    if entry.field_encoder:
        steps.append(_create_step("tokens", "field", get_tokens_provenance(get_encoder(entry.field_encoder))))
    if encoder_name := get_encoder_name(descriptor):
        steps.append(_create_encoder_step(encoder_name))
    # Some descriptors segment the colony that they describe.
    if settings.get("finder"):
        steps += _list_segmenter_steps(Part(settings["finder"]))
    return steps


def _create_encoder_step(encoder_name: str) -> dict[str, Any]:
    return _create_step("encoder", encoder_name, get_encoder(encoder_name).provenance)


def _create_step(
    kind: str, name: str, version: Any, settings: dict[str, Any] | None = None
) -> dict[str, Any]:
    return {"kind": kind, "name": name, "version": version, "settings": settings or {}}
