"""Texture descriptors and their ensembles (Nanni et al. 2016)."""

from typing import Any

from cellqc.registry.types import (
    ClassifierEntry,
    DescriptorEntry,
    Entry,
    Part,
    Recipe,
    SegmenterEntry,
)

# The keys are values of the setting `method`. They are stored in provenance records and model files, and
# never change.
HISTOGRAM_METHOD_TARGETS = {
    "patterns:lbp": "cellqc.features.texture.patterns:encode_lbp",
    "patterns:ltp": "cellqc.features.texture.patterns:encode_ltp",
    "patterns:clbp": "cellqc.features.texture.patterns:encode_clbp",
    "patterns:dense": "cellqc.features.texture.patterns:encode_dense_lbp",
    "patterns:ntlbp": "cellqc.features.texture.patterns:encode_ntlbp",
    "cooccurrence:coalbp": "cellqc.features.texture.cooccurrence:encode_coalbp",
    "cooccurrence:riclbp": "cellqc.features.texture.cooccurrence:encode_riclbp",
    "gradient:wld": "cellqc.features.texture.gradient:encode_wld",
    "phase:lpq": "cellqc.features.texture.phase:encode_lpq",
    "phase:mlpq": "cellqc.features.texture.phase:encode_mlpq",
    "phase:mlpqens": "cellqc.features.texture.phase:encode_mlpq_ensemble",
    "quinary:mlqp": "cellqc.features.texture.quinary:encode_mlqp",
    "bsif:bsif": "cellqc.features.texture.bsif:encode_bsif",
}
VECTOR_METHOD_TARGETS = {
    "patterns:lbp_hf": "cellqc.features.texture.patterns:compute_lbp_hf",
    "configuration:lcp": "cellqc.features.texture.configuration:compute_lcp",
    "configuration:mlcp": "cellqc.features.texture.configuration:compute_mlcp",
    "gradient:hog": "cellqc.features.texture.gradient:compute_hog",
    "morphology:morph": "cellqc.features.texture.morphology:compute_morphology_features",
}


def _create_histogram_entry(name: str, title: str, method: str, **settings: Any) -> DescriptorEntry:
    return DescriptorEntry(
        name,
        title,
        "cellqc.features.texture.members:compute_histogram_descriptor",
        {"method": method, **settings},
        supports_derived_images=True,
        supports_masks=True,
    )


def _create_vector_entry(name: str, title: str, method: str, **settings: Any) -> DescriptorEntry:
    return DescriptorEntry(
        name,
        title,
        "cellqc.features.texture.members:compute_vector_descriptor",
        {"method": method, **settings},
        supports_derived_images=True,
    )


_BSIF_SIZES = [3, 5, 7, 9, 11]

HISTOGRAM_DESCRIPTORS = (
    _create_histogram_entry("lbp", "Local binary patterns", "patterns:lbp"),
    _create_histogram_entry("lbp-ri", "Local binary patterns, rotation-invariant", "patterns:lbp", ri=True),
    _create_histogram_entry("ltp", "Local ternary patterns", "patterns:ltp"),
    _create_histogram_entry("ltp-ri", "Local ternary patterns, rotation-invariant", "patterns:ltp", ri=True),
    _create_histogram_entry("clbp", "Completed local binary patterns", "patterns:clbp"),
    _create_histogram_entry("dense", "Densely sampled patterns", "patterns:dense"),
    _create_histogram_entry(
        "dense-ri", "Densely sampled patterns, rotation-invariant", "patterns:dense", ri=True
    ),
    _create_histogram_entry("ntlbp", "Noise-tolerant local binary patterns", "patterns:ntlbp"),
    _create_histogram_entry("coalbp", "Co-occurrence of adjacent patterns", "cooccurrence:coalbp"),
    _create_histogram_entry("riclbp", "Co-occurrence of patterns, rotation-invariant", "cooccurrence:riclbp"),
    _create_histogram_entry("wld", "Weber law descriptor", "gradient:wld"),
    _create_histogram_entry("lpq", "Local phase quantisation", "phase:lpq"),
    _create_histogram_entry("mlpq", "Ternary phase quantisation at 5 thresholds", "phase:mlpq"),
    _create_histogram_entry("mlpqens", "Ternary phase quantisation at 96 settings", "phase:mlpqens"),
    _create_histogram_entry("mlqp", "Quinary patterns at 25 pairs of thresholds", "quinary:mlqp"),
    _create_histogram_entry("mlqp-loci", "Quinary patterns on 17 neighbourhoods", "quinary:mlqp", loci=True),
    _create_histogram_entry("bsif", "Binarised statistical image features", "bsif:bsif"),
    _create_histogram_entry("size-bsif", "BSIF at 5 sizes", "bsif:bsif", sizes=_BSIF_SIZES),
    _create_histogram_entry(
        "full-bsif",
        "BSIF at 5 sizes and 7 thresholds",
        "bsif:bsif",
        sizes=_BSIF_SIZES,
        thresholds=[-9, -6, -3, 0, 3, 6, 9],
    ),
)

VECTOR_DESCRIPTORS = (
    _create_vector_entry("lbp-hf", "Fourier magnitudes of pattern histograms", "patterns:lbp_hf"),
    _create_vector_entry("lcp", "Local configuration patterns", "configuration:lcp"),
    _create_vector_entry(
        "lcp-u2", "Local configuration patterns, by rotation", "configuration:lcp", ri=False
    ),
    _create_vector_entry("mlcp", "Configuration patterns at 25 pairs of thresholds", "configuration:mlcp"),
    _create_vector_entry(
        "mlcp-loci", "Configuration patterns on 17 neighbourhoods", "configuration:mlcp", loci=True
    ),
    _create_vector_entry("hog", "Histograms of oriented gradients", "gradient:hog"),
    _create_vector_entry("morph", "Objects at 20 thresholds", "morphology:morph"),
)

DESCRIPTORS = (
    DescriptorEntry(
        "field-texture",
        "Texture of a field at four scales",
        "cellqc.features.texture.field:compute_field_texture",
    ),
    DescriptorEntry(
        "layout",
        "Where the tones lie: rings and bands of intensity",
        "cellqc.features.texture.layout:compute_layout_features",
    ),
    *HISTOGRAM_DESCRIPTORS,
    *VECTOR_DESCRIPTORS,
    DescriptorEntry(
        "colors", "Colour moments and histograms", "cellqc.features.texture.color:compute_color_features"
    ),
)

FINDERS = (
    SegmenterEntry(
        "subwindows",
        "Subwindows on a grid",
        "cellqc.segmentation.classical.subwindows:find_subwindows",
        object_type="subwindows",
    ),
)

LEARNERS = (
    ClassifierEntry(
        "sum-rule",
        "Sum rule over a classifier for each member",
        "cellqc.estimators.fusion.sum_rule:SumRuleClassifier",
        fuses_all_blocks=True,
    ),
    ClassifierEntry(
        "sum-rule-svm",
        "Sum rule over Nanni's SVMs (slow)",
        "cellqc.estimators.fusion.sum_rule:SumRuleClassifier",
        {"member": "svm"},
        fuses_all_blocks=True,
    ),
    ClassifierEntry(
        "sffs",
        "Sum rule over the best ten members (SFFS)",
        "cellqc.papers.nanni.floating_selection:FloatingSelection",
    ),
)

SUITES = (
    Entry(
        "nanni",
        "Nanni 2016: texture descriptors and their ensembles",
        "cellqc.papers.nanni.suites:build_main_suite",
    ),
    Entry(
        "nanni-descriptors",
        "Nanni 2016: every descriptor alone",
        "cellqc.papers.nanni.suites:build_descriptor_suite",
    ),
)

_FAST_DESCRIPTORS = (Part("field-texture"), Part("riclbp"))

RECIPES = (
    Recipe(
        "texture",
        "Texture (fast, needs no download)",
        (*_FAST_DESCRIPTORS, Part("layout")),
        Part("kernel-ridge"),
    ),
    Recipe(
        "texture-subwindows",
        "Texture of each subwindow of a large field",
        _FAST_DESCRIPTORS,
        Part("kernel-ridge"),
        regions=Part("subwindows"),
    ),
    Recipe(
        "nanni-rpe",
        "Nanni 2016: the RPE ensemble, on subwindows",
        (Part("riclbp", {"images": "comb"}), Part("full-bsif"), Part("mlpqens"), Part("mlcp")),
        Part("sum-rule"),
        regions=Part("subwindows"),
    ),
    Recipe(
        "nanni-f",
        "Nanni 2016: the general ensemble, F",
        (
            Part("full-bsif"),
            *(
                Part(name, settings)
                for name in ("ltp", "riclbp", "lpq")
                for settings in ({"images": "o+wa+or"}, {"masks": "all+o"})
            ),
        ),
        Part("sum-rule"),
    ),
)
