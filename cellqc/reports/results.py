"""The table of grades, which the dashboard and the command line share."""

from collections.abc import Sequence
from typing import Any

from cellqc.core.types import GradingResult
from cellqc.io.region import ObjectMask

_DECIMAL_PLACES = 6


def get_result_columns(
    classes: Sequence[str], has_objects: bool = False, extra_columns: Sequence[str] = ()
) -> list[str]:
    """Return the columns of a table of grades. `extra_columns` are those that only a project's table has."""
    object_columns = ["region", "x", "y", "area"] if has_objects else []
    result_columns = [
        "status",
        "grade",
        "confidence",
        "reason",
        *(f"p_{class_name}" for class_name in classes),
        "in_training",
    ]
    return ["file", *object_columns, *result_columns, *extra_columns, "cause", "possible", "specimen"]


def build_result_row(
    result: GradingResult, object_number: int = 0, serialized_mask: bytes | None = None
) -> dict[str, Any]:
    """Return the table row of `result`. An object's centroid and area are in pixels."""
    row: dict[str, Any] = {"file": result.file}
    if serialized_mask:
        object_mask = ObjectMask.from_bytes(serialized_mask)
        x, y = object_mask.centroid
        row |= {
            "region": object_number,
            "x": round(x, 1),
            "y": round(y, 1),
            "area": int(object_mask.mask.sum()),
        }
    confidence = None if result.confidence is None else round(result.confidence, _DECIMAL_PLACES)
    row |= {"status": result.status, "grade": result.grade, "confidence": confidence, "reason": result.reason}
    row |= {f"p_{name}": round(value, _DECIMAL_PLACES) for name, value in result.probabilities.items()}
    return row | {
        "in_training": result.in_training,
        "cause": result.cause,
        "possible": " or ".join(result.prediction_set),
        "specimen": result.specimen,
    }
