"""The starter model's file, and its predictions for a project."""

from typing import Any, Literal

from cellqc.storage.schemas.document import Document


class Measurement(Document):
    """`mean` and `std` are those of the measurement's square root."""

    mean: float
    std: float
    coefficient: float


class Domain(Document):
    """Statistics of each histogram bin over all the training fields."""

    mean: list[float]
    std: list[float]
    max_distance: float


class StarterModel(Document):
    """`models/starter.json`."""

    format: Literal[1]
    training_data: str
    # The provenance of the morphology and of the texture descriptor.
    provenance: dict[str, Any]
    measurements: dict[str, Measurement]
    intercept: float
    domain: Domain


class StarterPrediction(Document):
    """An entry of a project's `pool/starter.json`."""

    image_ids: list[int]
    bad_probability: float
