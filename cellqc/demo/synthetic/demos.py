"""Demo images, small enough to generate and grade interactively."""

from itertools import count

import numpy as np

from cellqc.demo.synthetic.cells import LOCATIONS, generate_cell_field
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.demo.synthetic.cultures import COLONY, DIFFERENTIATED, CultureField
from cellqc.demo.synthetic.drops import generate_drop_field
from cellqc.demo.synthetic.rpe import generate_rpe_field

# The ranges leave gaps between grades, since borderline colonies would send most of a demo to review.
DIFFERENTIATED_FRACTION_RANGES = {"good": (0, 0), "semigood": (0.09, 0.15), "bad": (0.29, 1)}


def generate_colony_channels(grade: str, seed: int, is_labeled: bool) -> list[np.ndarray]:
    return [generate_colony_close_up(grade, seed).pixels]


def generate_colony_close_up(grade: str, seed: int) -> CultureField:
    """Generate a field that is cropped to its colony, as a technician would frame it."""
    min_fraction, max_fraction = DIFFERENTIATED_FRACTION_RANGES[grade]
    fields = (generate_colony_field(grade, 1000 * seed + attempt, (448, 448)) for attempt in count())
    field = next(
        candidate
        for candidate in fields
        if min_fraction
        <= candidate.differentiated_mask.sum() / np.count_nonzero(candidate.labels)
        <= max_fraction
    )
    colony_coordinates = np.argwhere(field.labels)
    side = min(round(1.2 * np.ptp(colony_coordinates, axis=0).max()), len(field.pixels))
    top, left = np.clip(colony_coordinates.mean(axis=0).astype(int) - side // 2, 0, len(field.pixels) - side)
    crop = np.s_[top : top + side, left : left + side]
    # Feeders are not distinguished from background, so pixels outside the colony stay 0 (unlabeled).
    class_labels = np.select(
        [field.differentiated_mask > 0, field.labels > 0], [DIFFERENTIATED, COLONY]
    ).astype(np.uint8)
    return CultureField(field.pixels[crop], class_labels[crop])


def generate_epithelium_channels(stage: str, seed: int, is_labeled: bool) -> list[np.ndarray]:
    """Generate one subwindow for training if `is_labeled`, else a field of four subwindows to grade."""
    return [generate_rpe_field(stage, seed, (256, 256) if is_labeled else (512, 512))]


def generate_stained_cell_channels(location: str, seed: int, is_labeled: bool) -> list[np.ndarray]:
    """Generate both stains. A label applies to all cells of a field, so only unlabeled fields mix
    locations.
    """
    field = generate_cell_field([location] if is_labeled else [location] * 5 + [*LOCATIONS], seed)
    return [field.nuclear_stain, field.protein_stain]


def generate_drop_channels(outcome: str, seed: int, is_labeled: bool) -> list[np.ndarray]:
    return [generate_drop_field(outcome, seed, (240, 320))]
