"""The step from format 2 of the model file to format 3, which adds specimens and numbers the review policy."""

from typing import Any


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in header.items() if key != "first_format"} | {
        "format": 3,
        "card": header["card"] | {"specimens": None, "input_failure_rate": 0.0},
        "review_policy": 1 if header["first_format"] else 2,
        "specimen_model": None,
    }


def upgrade_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    return arrays
