"""A colorblind-safe palette (Okabe and Ito), with the same meanings on every page."""

from collections.abc import Sequence
from itertools import cycle

from cellqc.core.types import infer_bad_classes

BLUE, ORANGE, VERMILION, GREEN = "#0072B2", "#E69F00", "#D55E00", "#009E73"
SKY, PURPLE, YELLOW, BLACK, GRAY = "#56B4E9", "#CC79A7", "#F0E442", "#222222", "#8A8F98"
REVIEW = PURPLE
UNLABELED = "#C8CCD2"
# For quantities from low to high.
SEQUENTIAL_COLORSCALE = "Cividis"

# These class names have the same color in every project template.
_CLASS_NAMES_BY_COLOR = {
    BLUE: (
        "good",
        "healthy",
        "undifferentiated",
        "keep",
        "pass",
        "cobblestone",
        "crystals",
        "crystals or leads",
    ),
    ORANGE: ("semigood", "semi-good", "epithelioid", "likely leads"),
    VERMILION: ("fusiform",),
    GRAY: ("non-crystals",),
}
_COLOR_BY_CLASS_NAME = {name: color for color, names in _CLASS_NAMES_BY_COLOR.items() for name in names}
_BAD_CLASS_COLORS = ("#882255", "#CC6677")
# Okabe and Ito's colors, then Paul Tol's muted colors.
_FALLBACK_COLORS = [BLUE, ORANGE, GREEN, SKY, YELLOW, BLACK]
_FALLBACK_COLORS += ["#332288", "#999933", "#44AA99", "#117733", "#DDCC77", "#AA4499"]


def assign_class_colors(classes: Sequence[str], bad_classes: Sequence[str] | None = None) -> dict[str, str]:
    """Return a color for each class, independent of their order. The first of `bad_classes` is always red."""
    bad_names = [
        name
        for name in classes
        if name in (infer_bad_classes(classes) if bad_classes is None else bad_classes)
    ]
    preferred_colors = [(name, VERMILION) for name in sorted(bad_names)] + [
        (name, _COLOR_BY_CLASS_NAME.get(name.lower())) for name in sorted(classes)
    ]
    colors: dict[str, str] = {}
    for name, color in preferred_colors:
        if color and name not in colors and color not in colors.values():
            colors[name] = color
    colors |= dict(zip((name for name in sorted(bad_names) if name not in colors), cycle(_BAD_CLASS_COLORS)))
    unused_colors = [color for color in _FALLBACK_COLORS if color not in colors.values()]
    unassigned_names = sorted(set(classes) - set(colors), key=str.casefold)
    return colors | {
        name: unused_colors[index % len(unused_colors)] for index, name in enumerate(unassigned_names)
    }


def hex_to_rgb(color: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue
