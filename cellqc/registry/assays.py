"""Protein localisation in single cells (Piro 2012) and crystallisation drops (Sigdel 2014)."""

from dataclasses import replace

from cellqc.registry import default
from cellqc.registry.types import (
    ClassifierEntry,
    DescriptorEntry,
    Entry,
    Part,
    Recipe,
    SegmenterEntry,
)

# Measures images that have a nuclear stain and a protein stain.
CELL_SEGMENTER = "cells"

FINDERS = (
    SegmenterEntry(
        "nuclei", "Nuclei", "cellqc.segmentation.classical.nuclei:find_nuclei", object_type="nuclei"
    ),
    SegmenterEntry(
        CELL_SEGMENTER, "Cells", "cellqc.segmentation.classical.cells:find_cells", object_type="cells"
    ),
)

DESCRIPTORS = (
    DescriptorEntry(
        "rate-histograms",
        "Rate-coded contrast histograms",
        "cellqc.papers.piro.rate_histograms:compute_rate_histograms",
    ),
    DescriptorEntry(
        "compartments",
        "Protein in each part of the cell",
        "cellqc.features.compartments:describe_compartments",
    ),
    DescriptorEntry(
        "sigdel", "Sigdel's 45 features of a drop", "cellqc.papers.sigdel.features:compute_sigdel_features"
    ),
)

VIEWS = (
    Entry("rate-histograms", "Rate-coded contrast", "cellqc.papers.piro.rate_histograms:render_rate_images"),
    Entry("sigdel", "The three binary images", "cellqc.papers.sigdel.features:render_binary_images"),
)

LEARNERS = (
    ClassifierEntry("unn", "Universal nearest neighbours", "cellqc.papers.piro.unn:UniversalNeighbours"),
)

SUITES = (Entry("piro", "Piro 2012: UNN, k-NN and SVM on cells", "cellqc.papers.piro.suite:build_suite"),)

_DEFAULT_RECIPE = default.RECIPES[0]

RECIPES = (
    replace(
        _DEFAULT_RECIPE,
        name="crystallisation",
        title="Crystallisation: the default, with Sigdel's features of a drop",
        descriptors=(*_DEFAULT_RECIPE.descriptors, Part("sigdel")),
        # A small weight, because in brightfield images these features depend on the illumination.
        learner=replace(
            _DEFAULT_RECIPE.learner,
            settings={"weights": _DEFAULT_RECIPE.learner.settings["weights"] | {"sigdel": 0.15}},
        ),
    ),
    Recipe(
        "localisation",
        "Protein localisation in cells (fast, needs no download)",
        (Part("compartments"),),
        Part("kernel-ridge"),
        regions=Part(CELL_SEGMENTER),
    ),
    Recipe(
        "piro",
        "Piro 2012: contrast histograms of cells, boosted neighbours",
        (Part("rate-histograms"),),
        Part("unn", {"standardise": False}),
        regions=Part(CELL_SEGMENTER),
    ),
    Recipe(
        "sigdel", "Sigdel 2014: 45 features of a drop, random forest", (Part("sigdel"),), Part("sigdel-rf")
    ),
)
