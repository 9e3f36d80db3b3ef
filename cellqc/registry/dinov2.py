"""The DINOv2 encoders. Their names are stored in model files."""

from cellqc.registry.types import Entry

DEFAULT_ENCODER = "small"

ENCODERS = (
    Entry(DEFAULT_ENCODER, "DINOv2", "cellqc.encoders.dinov2.network:Dinov2Encoder", {"size": "small"}),
    Entry("base", "the larger DINOv2", "cellqc.encoders.dinov2.network:Dinov2Encoder", {"size": "base"}),
)
