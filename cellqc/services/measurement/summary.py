"""Mean measurements of many fields."""

from collections.abc import Collection
from statistics import fmean

from cellqc.core.record_types import FieldMeasurements, MeasurementSummary
from cellqc.services.measurement.overlays import format_fraction


def summarize_measurements(measurements: Collection[FieldMeasurements]) -> MeasurementSummary:
    """Return the same summary as a project computes for a batch, for fields that are in no project."""
    certain_fields = [field for field in measurements if not field.unsure]
    confluences = [field.confluence for field in certain_fields if field.confluence is not None]
    differentiated_fractions = [
        field.differentiated for field in certain_fields if field.differentiated is not None
    ]
    return MeasurementSummary(
        fmean(confluences) if confluences else None,
        fmean(differentiated_fractions) if differentiated_fractions else None,
        len(measurements) - len(certain_fields),
    )


def format_summary(summary: MeasurementSummary, object_type: str = "colonies") -> str:
    fractions = {"confluent" if object_type == "colonies" else "covered": summary.confluence}
    fractions["differentiated"] = summary.differentiated
    parts = [
        f"{format_fraction(fraction)} {adjective}"
        for adjective, fraction in fractions.items()
        if fraction is not None
    ]
    sentences = [f"The fields are {' and '.join(parts)} on average."] * bool(parts)
    if summary.low_confidence_count:
        sentences.append(
            f"The map is unsure of {summary.low_confidence_count:,}{', which that leaves out' * bool(parts)}."
        )
    return " ".join(sentences) or "These images are not measured yet."
