"""The colors of segmentation classes, by role."""

from collections import Counter
from collections.abc import Sequence

from cellqc.reports.colors import BLUE, GRAY, GREEN, ORANGE, SKY, VERMILION, YELLOW
from cellqc.segmentation.semantic.result import Role, SegmentationClass

# Further classes with the same role take the subsequent colors.
_COLORS_BY_ROLE: dict[Role, tuple[str, ...]] = {
    "ground": (GRAY, "#7A5C3E", "#DDCC77"),
    "colony": (BLUE, SKY, "#332288"),
    "differentiated": (VERMILION, "#882255", "#CC6677"),
    "feeder": (GREEN, "#999933", ORANGE),
    "other": ("#44AA99", YELLOW, "#AA4499"),
}


def assign_segmentation_colors(classes: Sequence[SegmentationClass]) -> list[str]:
    """Return a color for each of `classes`, in order."""
    role_counts: Counter[Role] = Counter()
    colors = []
    for segmentation_class in classes:
        role_colors = _COLORS_BY_ROLE[segmentation_class.role]
        colors.append(role_colors[role_counts[segmentation_class.role] % len(role_colors)])
        role_counts[segmentation_class.role] += 1
    return colors
