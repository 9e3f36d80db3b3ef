"""The default recipe and its parts."""

from dataclasses import replace

from cellqc.registry.dinov2 import DEFAULT_ENCODER
from cellqc.registry.dinov2 import ENCODERS as _BUILT_IN_ENCODERS
from cellqc.registry.types import (
    ENCODER_SETTING,
    ClassifierEntry,
    DescriptorEntry,
    Entry,
    Part,
    Recipe,
)

_ENCODER_TITLE = next(entry.title for entry in _BUILT_IN_ENCODERS if entry.name == DEFAULT_ENCODER)
# Models saved by release 0.1 use the unnormalized descriptors.
_EMBEDDING = DescriptorEntry(
    "encoder",
    f"{_ENCODER_TITLE} features",
    "cellqc.features.embeddings:describe_embedding",
    encoder=DEFAULT_ENCODER,
    tokens_target="cellqc.features.embeddings:encode_region",
)
# The normalized descriptors are invariant to burnt-in overlays and to the color of the illumination.
_NORMALIZED_EMBEDDING = DescriptorEntry(
    "steady-encoder",
    f"{_ENCODER_TITLE} features, steadied",
    "cellqc.features.normalized_descriptors:describe_embedding",
    version=2,
    encoder=DEFAULT_ENCODER,
    field_encoder=DEFAULT_ENCODER,
    pools_field_tokens=True,
    tokens_target="cellqc.features.normalized_descriptors:encode_normalized_region",
    supports_rescaling=True,
)


def create_encoder_descriptors(encoder: Entry) -> list[DescriptorEntry]:
    """Create the entries `encoder-NAME` and `steady-encoder-NAME`. The default encoder's are in
    `DESCRIPTORS`, without a suffix.
    """
    if encoder.name == DEFAULT_ENCODER:
        return []
    return [
        replace(
            descriptor,
            name=f"{descriptor.name}-{encoder.name}",
            title=f"Features of {encoder.title}{title_suffix}",
            settings={ENCODER_SETTING: encoder.name},
            pools_field_tokens=False,
        )
        for descriptor, title_suffix in [(_EMBEDDING, ""), (_NORMALIZED_EMBEDDING, ", steadied")]
    ]


DESCRIPTORS = (
    _EMBEDDING,
    DescriptorEntry(
        "overview",
        f"{_ENCODER_TITLE} features at a coarser scale",
        "cellqc.features.embeddings:describe_overview",
        encoder=DEFAULT_ENCODER,
    ),
    DescriptorEntry(
        "proportions", "Size, shape and balance of stains", "cellqc.features.proportions:describe_proportions"
    ),
    _NORMALIZED_EMBEDDING,
    DescriptorEntry(
        "steady-overview",
        f"{_ENCODER_TITLE} features at a coarser scale, steadied",
        "cellqc.features.normalized_descriptors:describe_overview",
        version=2,
        encoder=DEFAULT_ENCODER,
        field_encoder=DEFAULT_ENCODER,
        supports_rescaling=True,
    ),
    DescriptorEntry(
        "steady-texture",
        "Texture at four scales, steadied",
        "cellqc.features.normalized_descriptors:describe_texture",
        field_encoder=DEFAULT_ENCODER,
        supports_rescaling=True,
    ),
    DescriptorEntry(
        "steady-layout",
        "Where the tones lie, steadied",
        "cellqc.features.normalized_descriptors:describe_layout",
        field_encoder=DEFAULT_ENCODER,
        supports_rescaling=True,
    ),
    DescriptorEntry(
        "steady-proportions",
        "Size, shape and balance of stains, steadied",
        "cellqc.features.normalized_descriptors:describe_size_and_shape",
        supports_rescaling=True,
    ),
)
LEARNERS = (
    ClassifierEntry("kernel-ridge", "Kernel ridge", "cellqc.estimators.kernel_ridge:BlockKernelRidge"),
)

_DEFAULT_DESCRIPTORS = tuple(
    Part(f"steady-{name}") for name in ("encoder", "overview", "texture", "layout", "proportions")
)
# The weight of each feature block in the distance between two images.
_BLOCK_WEIGHTS = {
    "steady-encoder": 1.0,
    "steady-overview": 0.4,
    "steady-texture": 0.12,
    "steady-layout/tones": 0.1,
    "steady-layout/rings": 0.02,
    "steady-proportions/size": 0.03,
    "steady-proportions/stains": 0.8,
}
_BASE_ENCODER_BLOCK_WEIGHTS = {"steady-encoder-base": 3.5, "steady-proportions/stains": 2.4}
# The weights fix the scale of distances, so one setting suits all data; tuning it for each set scored no better.
_KERNEL_SETTINGS = {"gamma": 0.5, "ridge": 0.03, "sketch": 2048}

RECIPES = (
    Recipe(
        "default",
        "A pretrained encoder with texture and size",
        _DEFAULT_DESCRIPTORS,
        Part("kernel-ridge", {"weights": _BLOCK_WEIGHTS} | _KERNEL_SETTINGS),
    ),
    Recipe(
        "thorough",
        "The default with a larger encoder (three times slower)",
        (*_DEFAULT_DESCRIPTORS, Part("steady-encoder-base")),
        Part("kernel-ridge", {"weights": _BLOCK_WEIGHTS | _BASE_ENCODER_BLOCK_WEIGHTS} | _KERNEL_SETTINGS),
    ),
)
