"""Every method that can be requested by name, with its capabilities.

Each module here lists one family of methods in any of these tuples. `types` documents the capabilities.

ENCODERS       `Entry`: `create(**settings) -> Encoder`. Each also gets its own two descriptors
FINDERS        `SegmenterEntry`: `find(image, **settings) -> list[ObjectMask]`
DESCRIPTORS    `DescriptorEntry`: `describe(region, **settings) -> vector | dict[block name, vector]`; nothing is fitted
STEPS          `Entry`: scikit-learn transformers, fitted on training rows before the classifier
LEARNERS       `ClassifierEntry`: scikit-learn classifiers; `fit` may take `groups`, and the constructor `blocks`
SUITES         `Entry`: `suite(**settings)`, the methods that a comparison runs
VIEWS          `Entry`: `show(region, **settings) -> dict[caption, image]`, named after the descriptor they explain
TOKEN_SOURCES  `Entry`: `create(**settings) -> TokenSource`, precomputed tokens of particular files
COMPATS        `Entry`: frozen behavior in `cellqc.compat`, for the layers below it
RECIPES        `Recipe` values
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, Literal

from cellqc.core.errors import InvalidParameterError
from cellqc.registry.assays import CELL_SEGMENTER
from cellqc.registry.colonies import DEFAULT_SEGMENTER, TEXTURE_SEGMENTER
from cellqc.registry.default import create_encoder_descriptors
from cellqc.registry.dinov2 import DEFAULT_ENCODER
from cellqc.registry.types import ClassifierEntry, DescriptorEntry, Entry, Part, Recipe, SegmenterEntry

__all__ = [
    "CELL_SEGMENTER",
    "DEFAULT_ENCODER",
    "DEFAULT_SEGMENTER",
    "TEXTURE_SEGMENTER",
    "Entry",
    "Part",
    "Recipe",
]

Kind = Literal[
    "encoder", "finder", "descriptor", "step", "learner", "suite", "view", "compat", "token_source"
]


@cache
def _load_entries(kind: str) -> dict[str, Any]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    items: list[Any] = []
    for module in modules:
        items += getattr(module, f"{kind.upper()}S", ())
        if kind == "descriptor":
            for encoder in getattr(module, "ENCODERS", ()):
                items += create_encoder_descriptors(encoder)
    items_by_name: dict[str, Any] = {}
    for item in items:
        if items_by_name.setdefault(item.name, item) is not item:
            raise ValueError(f"The {kind} name {item.name!r} is registered twice.")
    return items_by_name


def _get_by_name(kind: str, name: str) -> Any:
    entries_by_name = _load_entries(kind)
    if name.lower() not in entries_by_name:
        raise InvalidParameterError(
            f"There is no {kind} called {name!r}. Choose from: {', '.join(entries_by_name)}."
        )
    return entries_by_name[name.lower()]


def get_entries(kind: Kind) -> dict[str, Entry]:
    return _load_entries(kind)


def get_entry(kind: Kind, name: str) -> Entry:
    return _get_by_name(kind, name)


def get_segmenter(name: str) -> SegmenterEntry:
    return _get_by_name("finder", name)


def list_segmenters() -> list[SegmenterEntry]:
    return list(_load_entries("finder").values())


def get_descriptor(name: str) -> DescriptorEntry:
    return _get_by_name("descriptor", name)


def get_classifier(name: str) -> ClassifierEntry:
    return _get_by_name("learner", name)


def resolve_part(kind: Kind, part: Part) -> tuple[Any, dict[str, Any]]:
    """Return the function or class that `part` names, and the settings to call it with."""
    entry = get_entry(kind, part.name)
    return entry.load(), entry.settings | part.settings


def get_recipes() -> dict[str, Recipe]:
    return _load_entries("recipe")


def get_recipe(name: str) -> Recipe:
    return _get_by_name("recipe", name)
