"""Trace each colony in a site's last scan back through the earlier scans."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellqc.cultures.clones.tracking import ParentIndices


@dataclass(frozen=True, eq=False)
class SiteScan:
    """One image of a site: each colony's area, truncation by the border, and parents in the previous scan."""

    areas: np.ndarray
    is_truncated: np.ndarray
    parents: ParentIndices | None = None
    hours: float | None = None


@dataclass(frozen=True)
class Lineage:
    """`ancestors` holds a colony's index in the last scan, then its ancestors' indices in each earlier
    scan.

    `growth_ratio` is its area divided by its parent's, or None if either is truncated, merged or split.
    """

    ancestors: tuple[tuple[int, ...], ...]
    growth_ratio: float | None = None
    doubling_hours: float | None = None

    @property
    def is_merged(self) -> bool:
        return any(len(colony_indices) > 1 for colony_indices in self.ancestors)


def trace_lineages(scans: Sequence[SiteScan]) -> list[Lineage]:
    """Return the lineage of each colony in the last of `scans`, which are ordered oldest first."""
    last_scan, lineages = scans[-1], []
    child_counts = Counter(parent for parent_indices in last_scan.parents or () for parent in parent_indices)
    for colony_index in range(len(last_scan.areas)):
        ancestors: list[tuple[int, ...]] = [(colony_index,)]
        for scan in scans[:0:-1]:
            if not scan.parents or not (
                parents := {parent for child in ancestors[-1] for parent in scan.parents[child]}
            ):
                break
            ancestors.append(tuple(sorted(parents)))
        growth_ratio = doubling_hours = None
        if len(ancestors) > 1 and len(ancestors[1]) == 1:
            previous_scan, (parent,) = scans[-2], ancestors[1]
            if (
                child_counts[parent] == 1
                and not last_scan.is_truncated[colony_index]
                and not previous_scan.is_truncated[parent]
            ):
                growth_ratio = float(last_scan.areas[colony_index] / previous_scan.areas[parent])
            if (
                growth_ratio
                and growth_ratio > 1
                and last_scan.hours is not None
                and previous_scan.hours is not None
            ):
                doubling_hours = (last_scan.hours - previous_scan.hours) / math.log2(growth_ratio) or None
        lineages.append(Lineage(tuple(ancestors), growth_ratio, doubling_hours))
    return lineages
