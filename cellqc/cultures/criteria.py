"""Acceptance criteria for each cell line, and the verdict on a well."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from cellqc.core.errors import InvalidParameterError
from cellqc.cultures.types import DEFAULT_MAX_BAD_FRACTION
from cellqc.metadata.tables import normalize_text

Verdict = Literal["within limit", "over limit", "undecided", "not judged"]


@dataclass(frozen=True)
class CultureCriteria:
    """Thresholds for one cell line. Confluence and differentiated area are fractions from 0 to 1."""

    passage_confluence: float = 0.75
    # Thresholds on the differentiated fraction of the cell area.
    cleanup_threshold: float = 0.1
    discard_threshold: float = 0.3
    max_doubling_hours: float = 72
    max_days_between_scans: float = 3

    def __post_init__(self) -> None:
        if not 0 < self.passage_confluence < 1:
            raise InvalidParameterError("The confluence at which to passage must be between 0 and 100%.")
        if not 0 <= self.cleanup_threshold <= self.discard_threshold <= 1:
            raise InvalidParameterError(
                "The threshold for cleaning up cannot be above the threshold for discarding."
            )
        if not (self.max_doubling_hours > 0 and self.max_days_between_scans > 0):
            raise InvalidParameterError("The doubling time and the days between scans must be more than 0.")


@dataclass(frozen=True)
class LabCriteria:
    """The criteria of each cell line, the classes that count as bad, and their allowed fraction per well."""

    classes: tuple[str, ...]
    bad_classes: tuple[str, ...]
    max_bad_fraction: float = DEFAULT_MAX_BAD_FRACTION
    default: CultureCriteria = CultureCriteria()
    # Line-specific criteria, keyed by `normalize_text` of the line name.
    by_line: Mapping[str, CultureCriteria] = field(default_factory=dict)

    def get_for_line(self, line: str) -> CultureCriteria:
        return self.by_line.get(normalize_text(line), self.default) if self.by_line else self.default

    def describe(self, lines: Iterable[str], well_summaries: pd.DataFrame) -> list[str]:
        """Return sentences that state the criteria that apply to `well_summaries` of `lines`."""
        sentences = []
        for line in sorted({line if normalize_text(line) in self.by_line else "" for line in lines}):
            criteria, line_suffix = self.get_for_line(line), f" of {line}" * bool(line)
            if well_summaries.confluence.notna().any():
                sentences.append(
                    f"A culture{line_suffix} is due for passage at {format_percent(criteria.passage_confluence)} confluence."
                )
            if well_summaries.differentiated.notna().any():
                sentences.append(
                    f"A well{line_suffix} is over its limit when more than {format_percent(criteria.cleanup_threshold)} of its cells have "
                    f"differentiated, and is to be discarded above {format_percent(criteria.discard_threshold)}."
                )
        if self.bad_classes and (well_summaries.differentiated.isna() & (well_summaries.graded > 0)).any():
            unit_name = "colonies" if well_summaries.by_colony.any() else "fields"
            sentences.append(
                f"A well is over its limit when more than {format_percent(self.max_bad_fraction)} of its {unit_name} are graded "
                f"{' or '.join(self.bad_classes)}."
            )
        return sentences


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def decide_verdict(well_summary: Any, criteria: CultureCriteria, max_bad_fraction: float | None) -> Verdict:
    """Return the verdict on one well summary. `max_bad_fraction` is None if no class counts as bad.

    The measured differentiated fraction decides if it is available. Otherwise grades are counted, and a
    well is within its limit only if that also holds when every unreviewed field that could be bad is bad.
    """
    if is_known(well_summary.differentiated):
        if well_summary.unsure:
            return "undecided"
        return (
            "over limit"
            if round(well_summary.differentiated, 9) > criteria.cleanup_threshold
            else "within limit"
        )
    if max_bad_fraction is None or not well_summary.graded:
        return "not judged"
    if round(well_summary.bad / well_summary.graded, 9) > max_bad_fraction:
        return "over limit"
    worst_case_fraction = round((well_summary.bad + well_summary.could_be_bad) / well_summary.graded, 9)
    return "undecided" if worst_case_fraction > max_bad_fraction else "within limit"


def describe_finding(well_summary: Any, bad_class_text: str = "bad") -> str:
    """Describe the basis of the verdict, such as "14% differentiated" or "1 of 4 fields graded bad"."""
    if is_known(well_summary.differentiated):
        return f"{format_percent(well_summary.differentiated)} differentiated"
    if not well_summary.graded:
        return ""
    singular, plural = ("colony", "colonies") if well_summary.by_colony else ("field", "fields")
    text = f"{well_summary.bad} of {well_summary.graded} {singular if well_summary.graded == 1 else plural} graded {bad_class_text}"
    return text + f", and {well_summary.could_be_bad} waiting for review could be" * bool(
        well_summary.could_be_bad
    )


def format_percent(fraction: float) -> str:
    return f"{fraction:.0%}"
