"""Plate formats, and the grade counts of a field."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Rows and columns, by the number of wells.
PLATE_FORMATS = {6: (2, 3), 12: (3, 4), 24: (4, 6), 48: (6, 8), 96: (8, 12), 384: (16, 24)}


@dataclass(frozen=True)
class SampleGrade:
    """The grade of a field, colony or cell. `is_waiting` is true until a person has reviewed it."""

    sample_id: int
    grade: str
    is_waiting: bool = False


def format_grade_counts(grades: Sequence[SampleGrade]) -> str:
    counts = Counter("for review" if item.is_waiting else item.grade for item in grades)
    if counts.total() < 2:
        return next(iter(counts), "not graded")
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def build_plate_grid(well_count: int) -> list[list[str]]:
    row_count, column_count = PLATE_FORMATS[well_count]
    return [
        [f"{chr(ord('A') + row)}{column + 1:02}" for column in range(column_count)]
        for row in range(row_count)
    ]


def find_plate_sizes(wells: Iterable[str]) -> list[int]:
    """Return the sizes of the plates that contain all `wells`, smallest first."""
    required_wells = set(wells)
    return [
        size
        for size in PLATE_FORMATS
        if required_wells <= {well for row in build_plate_grid(size) for well in row}
    ]
