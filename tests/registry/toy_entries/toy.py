"""A registry module, as it would be written in `cellqc/registry`."""

from cellqc.registry.types import AdjustableParameter, Entry, SegmenterEntry, SemanticCapability

_THRESHOLD = AdjustableParameter("threshold", "Threshold", 0, 255, 1, 128)

ENCODERS = (Entry("toy", "a toy encoder", "tests.registry.toy_methods:ToyEncoder", {"patch_size": 8}),)

FINDERS = (
    SegmenterEntry(
        "toy-threshold",
        "Bright objects",
        "tests.registry.toy_methods:find_bright_objects",
        object_type="nuclei",
        adjustable_parameters=(_THRESHOLD,),
    ),
    SegmenterEntry(
        "toy-tokens",
        "Bright patches",
        "tests.registry.toy_methods:find_bright_patches",
        object_type="cells",
        encoder="toy",
    ),
    SegmenterEntry(
        "toy-semantic",
        "Bright colonies",
        "tests.registry.toy_methods:extract_colonies",
        object_type="colonies",
        encoder="toy",
        semantic=SemanticCapability("tests.registry.toy_methods:ToySemanticSegmenter", ("threshold",)),
        adjustable_parameters=(_THRESHOLD,),
        selection_label="Their brightness",
    ),
)
