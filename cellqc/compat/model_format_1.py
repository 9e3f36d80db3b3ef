"""The step from format 1 of the model file to format 2. The file itself is never changed."""

from typing import Any

import numpy as np

from cellqc.compat.documents_1 import rename_texture_segmenter, upgrade_recipe
from cellqc.extraction.provenance import build_recipe_provenance
from cellqc.extraction.recipes import resolve_recipe
from cellqc.io.source import decode_load_settings


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    header = rename_texture_segmenter(header)
    descriptor_versions = header.pop("versions")
    recipe = upgrade_recipe(header["recipe"])
    load_settings = header["loading"] | {"bit_depth": None, "reading": 1}

    def get_released_version(step: dict[str, Any]) -> Any:
        if step["kind"] == "encoder":
            return step["version"] | {"layers": [3, 5, 7, 9], "graph": 1}
        if step["kind"] == "descriptor":
            return descriptor_versions[step["name"]]
        return 2 if step["name"] == "texture-colonies" else 1

    steps = build_recipe_provenance(resolve_recipe(recipe), decode_load_settings(load_settings))
    return header | {
        "format": 2,
        "identity": [step | {"version": get_released_version(step)} for step in steps],
        "recipe": recipe,
        "loading": load_settings,
        "card": header["card"] | {"shortcuts": [], "coincidences": []},
        "shortcuts_allowed": False,
        "first_format": True,
        "areas": None,
    }


def upgrade_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Add the members that format 1 lacks. Version 1 of the review policy ignores their values."""
    row_count = len(arrays["held_out"]["truth"])
    added_arrays = {"remoteness": np.zeros(row_count), "checks": np.zeros(row_count, bool)}
    upgraded = arrays | {"held_out": arrays["held_out"] | added_arrays}
    if "centre_rows" in (state := arrays.get("state", {})):
        upgraded["state"] = state | {"spacings": np.ones(len(state["centre_rows"]))}
    return upgraded
