"""A project with one site on three days, whose stage shifts and two of whose synthetic colonies merge."""

import cv2
import numpy as np

from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.storage.workspace import Workspace

SHAPE = (300, 400)
# Each colony is a row, a column and an initial radius. The last one is truncated by the image border.
LARGE_COLONY, SMALL_COLONY, MERGING_COLONIES, TRUNCATED_COLONY = (
    (85, 95, 30),
    (215, 85, 17),
    ((190, 250, 20), (190, 312, 20)),
    (20, 290, 24),
)
STAGE_SHIFT_BY_DAY = {2: (-14, 22), 3: (12, -16), 4: (0, 0)}


def add_daily_scan(project, directory, day):
    """Add the scan for `day`, and return its image id."""
    confluent_pixels, background_pixels = (
        generate_culture_field(1, SHAPE, confluence=coverage, artifact_level=0).pixels for coverage in (1, 0)
    )
    coverage = np.zeros(SHAPE, np.float32)
    for row, column, radius in (LARGE_COLONY, SMALL_COLONY, *MERGING_COLONIES, TRUNCATED_COLONY):
        center = column + STAGE_SHIFT_BY_DAY[day][1], row + STAGE_SHIFT_BY_DAY[day][0]
        cv2.circle(coverage, center, round(radius * 1.4 ** (day - 2)), 1, -1)
    coverage = cv2.GaussianBlur(coverage, (0, 0), 1.5)
    (directory / f"day{day}").mkdir(parents=True)
    cv2.imwrite(
        str(directory / f"day{day}/Plate1_B02_s1.png"),
        (coverage * confluent_pixels + (1 - coverage) * background_pixels).astype(np.uint8),
    )
    batch = create_batch(project, f"day{day}", "Ann")
    classify_batch(project, batch=batch.id, paths=[directory / f"day{day}"])
    return project.results.list_image_ids(batch.id)[0]


def create_clone_project(directory, days=(2, 3, 4)):
    project = Workspace().create_project("Clones", ("good", "bad"))
    return project, [add_daily_scan(project, directory, day) for day in days]
