import shutil
from dataclasses import replace

import pytest

from cellqc import api, registry
from cellqc.core.errors import IncompatibleModelError
from cellqc.encoders.dinov2 import network
from cellqc.extraction import cached_image
from cellqc.extraction.provenance import build_provenance, build_recipe_provenance, check_provenance_unchanged
from cellqc.io.source import FIRST_READER_VERSION, LoadSettings
from cellqc.registry import Part
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter

DEFAULT_LOAD_SETTINGS = LoadSettings()


def increment_version(monkeypatch, kind, name):
    entry = registry.get_entry(kind, name)
    monkeypatch.setitem(registry.get_entries(kind), name, replace(entry, version=entry.version + 1))


def test_build_provenance_depends_on_every_step():
    provenances = [
        build_provenance(DEFAULT_LOAD_SETTINGS),
        build_provenance(replace(DEFAULT_LOAD_SETTINGS, reader_version=FIRST_READER_VERSION)),
        build_provenance(replace(DEFAULT_LOAD_SETTINGS, depth="max")),
        build_provenance(DEFAULT_LOAD_SETTINGS, Part("colonies")),
        build_provenance(DEFAULT_LOAD_SETTINGS, Part("texture-colonies")),
        build_provenance(DEFAULT_LOAD_SETTINGS, Part("texture-colonies", {"smallest": 20})),
        build_provenance(DEFAULT_LOAD_SETTINGS, None, [Part("encoder")]),
        build_provenance(DEFAULT_LOAD_SETTINGS, None, [Part("encoder", {"size": "base"})]),
        build_provenance(DEFAULT_LOAD_SETTINGS, semantic_segmenter=load_pretrained_segmenter()),
        build_provenance(DEFAULT_LOAD_SETTINGS, semantic_segmenter=load_pretrained_segmenter(0.5)),
    ]
    assert len(set(map(repr, provenances))) == len(provenances)


@pytest.mark.parametrize(
    ("recipe", "kind", "name"),
    [
        ("localisation", "finder", "cells"),
        ("localisation", "descriptor", "compartments"),
        # This segmenter is only a setting of the recipe's descriptors.
        ("kavitha", "finder", "multiscale-colonies"),
    ],
)
def test_check_provenance_unchanged_rejects_changed_step(monkeypatch, recipe, kind, name):
    recipe = registry.get_recipe(recipe)
    stored_provenance = build_recipe_provenance(recipe, DEFAULT_LOAD_SETTINGS)
    check_provenance_unchanged(stored_provenance, recipe, DEFAULT_LOAD_SETTINGS, "It")
    increment_version(monkeypatch, kind, name)
    with pytest.raises(IncompatibleModelError):
        check_provenance_unchanged(stored_provenance, recipe, DEFAULT_LOAD_SETTINGS, "It")


def test_build_recipe_provenance_depends_on_encoder_layers(monkeypatch):
    original_provenance = build_recipe_provenance(registry.get_recipe("default"), DEFAULT_LOAD_SETTINGS)
    monkeypatch.setattr(network, "OUTPUT_LAYERS", (1, 2))
    assert (
        build_recipe_provenance(registry.get_recipe("default"), DEFAULT_LOAD_SETTINGS) != original_provenance
    )


def test_features_are_cached_until_descriptor_version_changes(workspace_path, stripes, monkeypatch):
    image_path, load_calls, original_load = next(stripes.glob("fine/*")), [], cached_image.load_image
    monkeypatch.setattr(
        cached_image, "load_image", lambda *arguments: load_calls.append(1) or original_load(*arguments)
    )
    copy_path = shutil.copy(image_path, stripes / "renamed.png")
    for path in (image_path, copy_path):
        list(api.features(path, "lbp"))
    assert len(load_calls) == 1
    increment_version(monkeypatch, "descriptor", "lbp")
    list(api.features(image_path, "lbp"))
    assert len(load_calls) == 2
