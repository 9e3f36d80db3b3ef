"""Model files and caches store this provenance, so it must stay as release 0.2.0 computed it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from cellqc import api, registry
from cellqc.extraction.provenance import build_provenance, build_recipe_provenance
from cellqc.registry import Part
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter

RELEASED_PROVENANCE = json.loads(
    (Path(__file__).parent / "0.2.0" / "identities.json").read_text(encoding="utf-8")
)
# A model stores its own descriptors. These are the released ones of recipes that now name others.
REPLACED_DESCRIPTORS = {
    "kavitha": tuple(Part(name, {"finder": "texture-colonies"}) for name in ("shape", "haralick"))
}


def compute_provenance_for(kind, name):
    load_settings = api.LoadSettings()
    if kind == "recipe":
        recipe = registry.get_recipe(name)
        descriptors = REPLACED_DESCRIPTORS.get(name, recipe.descriptors)
        return build_recipe_provenance(replace(recipe, descriptors=descriptors), load_settings)
    if kind == "descriptor":
        return build_provenance(load_settings, None, [Part(name)])
    if kind == "finder":
        return build_provenance(load_settings, Part(name))
    if kind == "map":
        return build_provenance(
            load_settings,
            semantic_segmenter=load_pretrained_segmenter()
            if name == "default"
            else load_pretrained_segmenter(0.5),
        )
    return build_provenance(
        api.LoadSettings(depth="max", nucleus="1", protein="gfp", bit_depth=12, reader_version=1)
    )


@pytest.mark.parametrize("key", RELEASED_PROVENANCE)
def test_provenance_matches_release(key):
    assert compute_provenance_for(*key.split()) == RELEASED_PROVENANCE[key]
