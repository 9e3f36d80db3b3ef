"""Colony segmenters, colony descriptors and the method of Kavitha et al. (2017)."""

from cellqc.registry.dinov2 import DEFAULT_ENCODER
from cellqc.registry.types import (
    AdjustableParameter,
    ClassifierEntry,
    DescriptorEntry,
    Entry,
    Part,
    Recipe,
    SegmenterEntry,
    SemanticCapability,
)

DEFAULT_SEGMENTER = "colonies"
# The colony segmenter that needs no download.
TEXTURE_SEGMENTER = "texture-colonies"
_MULTISCALE_SEGMENTER = "multiscale-colonies"

_COLONY_PARAMETERS = (
    AdjustableParameter("sensitivity", "Sensitivity", -1.0, 1.0, 0.1, 0.0, "Higher takes in fainter cells."),
    AdjustableParameter("smallest", "Smallest colony (pixels across)", 0, 400, 10, 0),
)

FINDERS = (
    # Increment the version whenever the pretrained segmenter's weights or its object masks change.
    SegmenterEntry(
        DEFAULT_SEGMENTER,
        "Colonies",
        "cellqc.segmentation.semantic.instances:extract_colonies",
        version=4,
        object_type="colonies",
        encoder=DEFAULT_ENCODER,
        semantic=SemanticCapability(
            "cellqc.segmentation.semantic.pretrained:create_pretrained_segmenter",
            parameter_names=("sensitivity",),
            accepts_pixel_classifier=True,
        ),
        adjustable_parameters=_COLONY_PARAMETERS,
        selection_label="The region map",
    ),
    SegmenterEntry(
        TEXTURE_SEGMENTER,
        "Colonies by their texture",
        "cellqc.segmentation.classical.colonies:find_colonies",
        version=2,
        object_type="colonies",
        adjustable_parameters=_COLONY_PARAMETERS,
        selection_label="Their texture",
    ),
    # Increment the version together with that of `TEXTURE_SEGMENTER`.
    SegmenterEntry(
        _MULTISCALE_SEGMENTER,
        "Colonies by their texture, also at high magnification",
        "cellqc.segmentation.classical.colonies:find_colonies_multiscale",
        object_type="colonies",
        adjustable_parameters=_COLONY_PARAMETERS,
    ),
    SegmenterEntry(
        "kavitha-threshold",
        "Colonies by Kavitha's thresholds",
        "cellqc.papers.kavitha.thresholds:segment_by_thresholds",
        object_type="colonies",
    ),
)

DESCRIPTORS = (
    DescriptorEntry(
        "shape",
        "Ten shape features of a colony",
        "cellqc.features.colony:describe_shape",
        {"finder": "texture-colonies"},
    ),
    DescriptorEntry("haralick", "Haralick's 13 texture features", "cellqc.features.colony:describe_texture"),
    DescriptorEntry(
        "measurements",
        "A colony's 25 measurements",
        "cellqc.features.colony:describe_measurements",
        {"finder": "texture-colonies"},
    ),
    DescriptorEntry(
        "mosaic-shape",
        "Ten shape features of a whole stitched colony",
        "cellqc.features.colony:describe_shape",
        {"finder": _MULTISCALE_SEGMENTER},
        describes_mosaic=True,
    ),
    DescriptorEntry(
        "mosaic-haralick",
        "Haralick's 13 texture features of a whole stitched colony",
        "cellqc.features.colony:describe_texture",
        {"finder": _MULTISCALE_SEGMENTER},
        describes_mosaic=True,
    ),
)

STEPS = (Entry("fisher", "Selection by Fisher score", "cellqc.estimators.fisher:FisherSelection"),)

LEARNERS = (
    ClassifierEntry("v-cnn", "Vector-based convolutional network", "cellqc.papers.kavitha.vcnn:VectorCNN"),
)

SUITES = (
    Entry(
        "kavitha",
        "Kavitha 2017: V-CNN and SVM on shape and texture",
        "cellqc.papers.kavitha.suite:build_suite",
    ),
)

RECIPES = tuple(
    Recipe(name, title, descriptors, Part("v-cnn"), steps=(Part("fisher"),))
    for name, title, descriptors in [
        (
            "kavitha",
            "Kavitha 2017: shape and texture of a colony, V-CNN",
            (Part("mosaic-shape"), Part("mosaic-haralick")),
        ),
        (
            "kavitha-threshold",
            "Kavitha 2017, with the paper's intensity thresholds",
            (
                Part("shape", {"finder": "kavitha-threshold"}),
                Part("haralick", {"finder": "kavitha-threshold"}),
            ),
        ),
    ]
)
