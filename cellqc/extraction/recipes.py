"""Serialization and validation of recipes."""

import math
from copy import deepcopy
from inspect import signature
from typing import Any

from cellqc import registry
from cellqc.core.errors import LimitExceededError
from cellqc.encoders.base import Encoder, get_encoder
from cellqc.features.matrix import get_encoder_name
from cellqc.registry import Part, Recipe
from cellqc.registry.types import TrainingScale

_MAX_PART_COUNT = 1000
_MAX_MULTIPLE_OF_DEFAULT = 20
# For radii, window sizes and lists of them, which descriptors pass on to their methods.
_MAX_DESCRIPTOR_SETTING = 64
_UNLIMITED_SETTINGS = ("random_state", "smallest")


def resolve_recipe(recipe: str | dict[str, Any] | Recipe) -> Recipe:
    """Return the recipe for a name, or for the JSON data from `encode_recipe`."""
    if isinstance(recipe, str):
        return registry.get_recipe(recipe)
    if isinstance(recipe, Recipe):
        return recipe
    scale = recipe["scale"]
    return Recipe(
        name=recipe["name"],
        title=recipe["title"],
        descriptors=tuple(map(_decode_part, recipe["descriptors"])),
        learner=_decode_part(recipe["learner"]),
        steps=tuple(map(_decode_part, recipe["steps"])),
        regions=recipe["regions"] and _decode_part(recipe["regions"]),
        scale=scale and TrainingScale(pixel_size_um=scale["pixel_size_um"], shape=tuple(scale["shape"])),
        detects_anomalies=recipe["checks_areas"],
    )


def encode_recipe(recipe: Recipe) -> dict[str, Any]:
    """Return the form that is stored in model files, settings, jobs and comparisons."""
    scale = recipe.scale
    return {
        "name": recipe.name,
        "title": recipe.title,
        "descriptors": [_encode_part(part) for part in recipe.descriptors],
        "learner": _encode_part(recipe.learner),
        "steps": [_encode_part(part) for part in recipe.steps],
        "regions": recipe.regions and _encode_part(recipe.regions),
        "scale": scale and {"pixel_size_um": scale.pixel_size_um, "shape": list(scale.shape)},
        "checks_areas": recipe.detects_anomalies,
    }


def _encode_part(part: Part) -> dict[str, Any]:
    return {"name": part.name, "settings": deepcopy(part.settings)}


def _decode_part(stored: dict[str, Any]) -> Part:
    return Part(name=stored["name"], settings=stored["settings"])


def list_required_encoders(recipe: Recipe) -> list[Encoder]:
    """Return the encoders whose weights `recipe` needs, sorted by name."""
    names = {get_encoder_name(descriptor) for descriptor in recipe.descriptors}
    if recipe.regions:
        names.add(registry.get_segmenter(recipe.regions.name).encoder)
    return [get_encoder(name) for name in sorted(filter(None, names))]


def validate_recipe_limits(recipe: Recipe) -> None:
    """Raise `LimitExceeded` for settings that would exhaust memory or time, because a model file is
    untrusted.
    """
    parts: list[tuple[registry.Kind, Part]] = [("learner", recipe.learner)]
    parts += [("descriptor", part) for part in recipe.descriptors]
    parts += [("step", part) for part in recipe.steps]
    if recipe.regions:
        parts.append(("finder", recipe.regions))
    if len(parts) > _MAX_PART_COUNT:
        raise LimitExceededError(f"The recipe has {len(parts):,} parts. The limit is {_MAX_PART_COUNT:,}.")
    for kind, part in parts:
        for name, value in part.settings.items():
            parameter = signature(registry.get_entry(kind, part.name).load()).parameters.get(name)
            default = parameter.default if parameter else None
            if name not in _UNLIMITED_SETTINGS and _get_magnitude(value) > (
                max_magnitude := _get_max_magnitude(kind, default)
            ):
                raise LimitExceededError(
                    f"The setting {name!r} of {part.name} is above its limit of {max_magnitude:,g}."
                )


def _get_max_magnitude(kind: registry.Kind, default: Any) -> float:
    # A classifier's float settings, such as C, cost the same at any magnitude.
    if _get_magnitude(default) and (kind == "finder" or isinstance(default, int)):
        return _MAX_MULTIPLE_OF_DEFAULT * _get_magnitude(default)
    return _MAX_DESCRIPTOR_SETTING if kind == "descriptor" else math.inf


def _get_magnitude(value: Any) -> float:
    if isinstance(value, list | tuple):
        return max([len(value), *map(_get_magnitude, value)])
    return abs(value) if isinstance(value, int | float) else 0
