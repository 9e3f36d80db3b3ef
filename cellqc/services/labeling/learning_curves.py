"""Learning curves for a dataset or a project."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.evaluation.learning_curves import compute_learning_curves
from cellqc.extraction.recipes import resolve_recipe
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import LoadSettings
from cellqc.registry import Recipe
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project

CURVES_KIND = "curves"


def compute_curves_from_files(
    data: str | Path,
    recipe: str | Recipe = "default",
    *,
    budgets: Sequence[int] | None = None,
    repeats: int | None = None,
    labels: str | Path | None = None,
    groups: str = "auto",
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Held-out accuracy by strategy and number of labels, as `cellqc curves --json` prints it.

    `estimate_coverage` and `graded_accuracy` say how the model that Label would save grades, by number of labels.

    budgets  The numbers of labels to try. By default they run from 20 to 300.
    repeats  The number of seeds to average over. By default it is 5 to 30, and more for a small set.
    `recipe`, `labels`, `groups` and `seed` mean what they do in `train`.
    """
    resolved_recipe = resolve_recipe(recipe)
    dataset = open_image_dataset(data, labels, groups, loading).build_dataset(resolved_recipe, progress)
    return compute_learning_curves(dataset, resolved_recipe, budgets, repeats, seed, progress=progress)


def parse_budgets(text: str) -> list[int]:
    parts = text.replace(",", " ").replace(";", " ").split()
    if not all(part.isdecimal() and int(part) for part in parts):
        raise InvalidParameterError(f"Budgets are numbers of labels, such as 45,75,150, not {text!r}.")
    return [int(part) for part in parts]


def compute_project_curves(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    budgets: list[int] | None = None,
    repeats: int | None = None,
) -> int:
    """Compute learning curves from the unprompted human labels, store them, and return the record id."""
    recipe = get_project_recipe(project)
    dataset = build_project_dataset(project, recipe, progress)
    return project.records.add(
        CURVES_KIND,
        CURVES_KIND,
        compute_learning_curves(dataset, recipe, budgets, repeats, progress=progress),
    )


def get_latest_curves(project: Project) -> dict[str, Any] | None:
    """Return the newest result of `compute_project_curves`."""
    return project.records.get_latest_body(CURVES_KIND)
