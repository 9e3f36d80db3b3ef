"""The data classes that describe registered methods and recipes."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

ObjectType = Literal["colonies", "nuclei", "cells", "subwindows"]
# The stored key of the descriptor setting that selects an encoder by name.
ENCODER_SETTING = "size"


@dataclass(frozen=True)
class Entry:
    """A named method. `target` is "module:attribute", imported on first use.

    `name`, `version` and `settings` are stored in provenance records and model files. `target` is never stored.
    """

    name: str
    title: str
    target: str
    settings: dict[str, Any] = field(default_factory=dict)
    # Part of the cache key and of saved models: increment it whenever the output changes.
    version: int = 1

    def load(self) -> Any:
        return resolve_name(self.target)


@dataclass(frozen=True)
class AdjustableParameter:
    """A numeric segmenter setting that the dashboard shows as a slider. All four values have one type."""

    name: str
    label: str
    minimum: float
    maximum: float
    step: float
    default: float
    help_text: str | None = None


@dataclass(frozen=True)
class SemanticCapability:
    """Declares that a segmenter extracts its objects from a semantic segmentation.

    `factory_target` returns the `SemanticSegmenter`. It receives the settings in `parameter_names`, and `encoder` if the
    entry names one. The entry's own target receives the image, the `SemanticSegmentation` and the other settings.
    """

    factory_target: str
    parameter_names: tuple[str, ...] = ()
    # Whether a trained pixel classifier can replace the `SemanticSegmenter`. `parameter_names` then do not
    # apply.
    accepts_pixel_classifier: bool = False


@dataclass(frozen=True, kw_only=True)
class SegmenterEntry(Entry):
    object_type: ObjectType
    # The name of the encoder that it is given, as the keyword argument `encoder`.
    encoder: str | None = None
    semantic: SemanticCapability | None = None
    adjustable_parameters: tuple[AdjustableParameter, ...] = ()
    # With a label, a project can select it for measuring colonies.
    selection_label: str | None = None

    @property
    def is_measurable(self) -> bool:
        """Whether its objects are biological structures, and not arbitrary parts of the image."""
        return self.object_type != "subwindows"

    @property
    def accepts_pixel_classifier(self) -> bool:
        return self.semantic is not None and self.semantic.accepts_pixel_classifier


@dataclass(frozen=True, kw_only=True)
class DescriptorEntry(Entry):
    # The name of the encoder that it is given as `encoder`, unless `ENCODER_SETTING` selects another.
    encoder: str | None = None
    # The name of the encoder that it is given as `field_encoder`. A large field is described on that
    # encoder's patch grid, from the view that is shared with semantic segmentation.
    field_encoder: str | None = None
    # Whether, with default settings, it computes all the `field_encoder` tokens of a large field.
    pools_field_tokens: bool = False
    # A function with the descriptor's parameters that returns the `Tokens` which it pools, for saliency maps.
    tokens_target: str | None = None
    # Whether it accepts the settings `zoom` and `grid`, which bring a field to a model's pixel size.
    supports_rescaling: bool = False
    # Whether it accepts the settings `images` and `masks`.
    supports_derived_images: bool = False
    supports_masks: bool = False
    # If its output is a sample of local descriptors, the length of each. A codebook must be fitted to them.
    local_descriptor_length: int | None = None
    # Whether a field of a mosaic is described by the whole mosaic. With a `finder` setting, the region's object
    # mask is then the colony that the fields' masks form together.
    describes_mosaic: bool = False


@dataclass(frozen=True, kw_only=True)
class ClassifierEntry(Entry):
    """The capabilities that are needed before construction. `estimators.capabilities` defines the others."""

    # Whether it fits a classifier to each block and fuses all of them.
    fuses_all_blocks: bool = False
    # Whether it accepts the setting `scaling="refit"`.
    supports_refit_scaling: bool = False


@dataclass(frozen=True)
class Part:
    """A use of an entry, with JSON settings that override the entry's own."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainingScale:
    """The pixel size, and the height and width in pixels, of a model's typical training field."""

    pixel_size_um: float
    shape: tuple[int, int]


@dataclass(frozen=True)
class Recipe:
    """A segmenter (`regions`), descriptors, fitted steps and a classifier (`learner`).

    The descriptors' blocks are concatenated into one matrix. A classifier with a `blocks` parameter
    receives their names and widths, and decides how to fuse them.
    """

    name: str
    title: str
    descriptors: tuple[Part, ...]
    learner: Part
    steps: tuple[Part, ...] = ()
    # A segmenter of colonies, cells or subwindows. Without one, whole fields are graded.
    regions: Part | None = None
    # Training sets these two: the scale to which images are resized, and whether anomaly detection needs each
    # field's patch features.
    scale: TrainingScale | None = None
    detects_anomalies: bool = False
