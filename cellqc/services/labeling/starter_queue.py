"""The starter model's part in a project's first queue."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from cellqc.estimators.active_learning import LabelQuery
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.starter import get_starter_suggestions
from cellqc.storage.project import Project

# The rest of the queue is selected to be representative, which the most confident suggestions are not.
PRIORITIZED_PER_CLASS = 3


def get_starter_classes(project: Project, pool: SamplePool) -> dict[int, str]:
    """Return the suggested class by row of `pool`, in the starter model's queue order."""
    if not (suggestions := get_starter_suggestions(project).specimens):
        return {}
    image_ids = {
        sample.id: sample.image_id for sample in project.samples.list_by_ids(pool.pool_id_by_field_id)
    }
    row_by_images = {
        frozenset(map(image_ids.get, pool.get_field_ids(sample_id))): row
        for sample_id, row in pool.row_by_sample_id.items()
    }
    return {
        row: suggestion.class_name
        for suggestion in suggestions
        if (row := row_by_images.get(frozenset(suggestion.image_ids))) is not None
    }


def prioritize_queries(
    queries: Sequence[LabelQuery], class_by_row: Mapping[int, str], available_rows: np.ndarray
) -> list[LabelQuery]:
    """Return as many queries, starting with the first available rows of each class in `class_by_row`, in
    turn. Checks keep their positions.
    """
    rows_by_class: dict[str, list[int]] = {}
    is_available = np.isin(list(class_by_row), available_rows)
    for row in compress(class_by_row, is_available):
        rows_by_class.setdefault(class_by_row[row], []).append(row)
    first_rows = [
        rows[index]
        for index in range(PRIORITIZED_PER_CLASS)
        for rows in rows_by_class.values()
        if index < len(rows)
    ]
    replacements = iter(
        [LabelQuery(row, "starter") for row in first_rows]
        + [query for query in queries if query.reason != "check" and query.row not in first_rows]
    )
    return [query if query.reason == "check" else next(replacements) for query in queries]
