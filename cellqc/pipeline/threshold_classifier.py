"""Grading whole fields by their differentiated area, which needs no image labels."""

from dataclasses import dataclass
from itertools import pairwise

from cellqc.core.errors import InvalidParameterError
from cellqc.core.record_types import FieldMeasurements
from cellqc.core.types import GradingResult
from cellqc.pipeline.measurement_result import UNCERTAIN_SEGMENTATION_MESSAGE

NO_DIFFERENTIATED_CLASS_MESSAGE = (
    "The map has no differentiated class yet. Paint some differentiated cells on the Paint page."
)
# Below this confluence, the differentiated fraction is based on too few cells to be meaningful.
_MIN_CONFLUENCE = 0.005


@dataclass(frozen=True)
class ThresholdRule:
    """`grades` are ordered from best to worst, with one of `thresholds` between each adjacent pair."""

    grades: tuple[str, ...] = ("good", "semigood", "bad")
    thresholds: tuple[float, ...] = (0.1, 0.3)

    @property
    def description(self) -> str:
        """Such as "good under 10%, semigood to 30%, bad above"."""
        ranges = [
            f"{'to' if index else 'under'} {100 * threshold:.4g}%"
            for index, threshold in enumerate(self.thresholds)
        ]
        return ", ".join(
            f"{grade} {range_text}" for grade, range_text in zip(self.grades, [*ranges, "above"], strict=True)
        )

    def validate(self) -> None:
        names = {grade.strip().casefold() for grade in self.grades}
        if len(names) < 2 or "" in names or len(self.thresholds) != len(self.grades) - 1:
            raise InvalidParameterError(
                "A rule needs two or more different grades, with a limit between each two."
            )
        if not all(low < high for low, high in pairwise((0, *self.thresholds, 1))):
            raise InvalidParameterError(
                "Each limit must be higher than the one before it, and between 0% and 100%."
            )

    def grade_fraction(self, differentiated_fraction: float) -> str:
        if differentiated_fraction < self.thresholds[0]:
            return self.grades[0]
        return self.grades[1 + sum(differentiated_fraction > threshold for threshold in self.thresholds[1:])]

    def grade_field(self, file_name: str, measurements: FieldMeasurements) -> GradingResult:
        """Return the field's result, which has no confidence."""
        if measurements.differentiated is None:
            return GradingResult(
                file_name,
                "review",
                reason=measurements.problem or NO_DIFFERENTIATED_CLASS_MESSAGE,
                cause="undescribed",
            )
        if (measurements.confluence or 0) < _MIN_CONFLUENCE:
            return GradingResult(
                file_name, "review", reason="No cells were found in this field.", cause="nothing_found"
            )
        # Round as the tables do, so that a displayed fraction never contradicts its grade.
        grade = self.grade_fraction(round(measurements.differentiated, 4))
        if measurements.unsure:
            return GradingResult(
                file_name, "review", grade, reason=UNCERTAIN_SEGMENTATION_MESSAGE, cause="unsure_map"
            )
        return GradingResult(file_name, "graded", grade)
