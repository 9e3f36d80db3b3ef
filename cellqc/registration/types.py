"""The nodes and edges of the graph from which mosaics are laid out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from cellqc.registration.candidates import Translation
from cellqc.registration.context import AcquisitionContext
from cellqc.registration.features import FieldFeatures


class Field(NamedTuple):
    features: FieldFeatures
    context: AcquisitionContext = AcquisitionContext()

    @property
    def sort_key(self) -> tuple[str, tuple[float, ...]]:
        """Equal only for copies. Ordering by it makes results independent of the order of the inputs."""
        return self.features.fingerprint, self.context.stage_position_um or ()


@dataclass(frozen=True)
class Link:
    """The field `second` has its top left corner at `offset` (x, y) in `first`, in full-resolution pixels."""

    first: int
    second: int
    # None for fields that a person attached, and that have no overlap to register.
    offset: Translation | None
    correlation: float
    evidence: Literal["person", "pixels", "stage"] = "pixels"
