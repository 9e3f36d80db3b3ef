"""The label check of a dataset or a project: duplicates, conflicts and suspect labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellqc.classification.dataset import Dataset
from cellqc.core.cache import DiskCache
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import Label
from cellqc.estimators.embedding import create_embedder
from cellqc.evaluation.label_check import (
    find_conflicting_duplicates,
    find_exact_duplicates,
    find_suspect_labels,
)
from cellqc.extraction.recipes import resolve_recipe
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import LoadSettings
from cellqc.registry import Recipe
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.overlaps import find_overlapping_rows
from cellqc.services.inputs.project_data import open_project_dataset
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project

LABEL_CHECK_KIND = "audit"


def check_dataset_labels(
    dataset: Dataset,
    recipe: Recipe,
    cache: DiskCache,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    row_keys: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """Return the findings that `cellqc audit --json` prints. Rows are identified by `row_keys`, or else by
    name.
    """
    row_names = row_keys or dataset.names
    X = dataset.features.values
    embedding = create_embedder(recipe, dataset.features.blocks, seed).fit_transform(X)
    content_keys: list[Hashable] = [
        (row.properties.fingerprint, row.object_number) if row.properties else vector.tobytes()
        for row, vector in zip(dataset.rows, X, strict=True)
    ]

    exact_groups = find_exact_duplicates(content_keys)
    has_only_whole_fields = all(row.source and not row.object_number for row in dataset.rows)
    near_groups = list(
        map(
            list,
            find_overlapping_rows(dataset.rows, dataset.load_settings, cache, progress)
            if has_only_whole_fields
            else (),
        )
    )

    def map_rows_to_names(row_groups: list[list[int]]) -> list[list[Any]]:
        return [[row_names[row] for row in rows] for rows in row_groups]

    return {
        "duplicates": map_rows_to_names(exact_groups + near_groups),
        "near_duplicates": map_rows_to_names(near_groups),
        "conflicts": map_rows_to_names(
            find_conflicting_duplicates(exact_groups + near_groups, dataset.labels)
        ),
        "suspects": [
            {
                "file": row_names[suspect.row],
                "label": dataset.classes[dataset.labels[suspect.row]],
                "suggested": dataset.classes[suspect.suggested_class],
                "confidence": suspect.suggested_probability,
                "p_label": suspect.label_probability,
            }
            for suspect in find_suspect_labels(embedding, dataset.labels, dataset.groups, seed)
        ],
        "images": len(dataset.rows),
        "notes": dataset.notes,
    }


def check_labels(
    data: str | Path,
    recipe: str | Recipe = "default",
    *,
    labels: str | Path | None = None,
    groups: str = "auto",
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Find duplicates, conflicts and suspect labels. Unlabelled images are searched for duplicates too.

    Args:
        recipe: The recipe whose features the labels are judged by.
        labels: A table of labels, or the names of the classes with commas between.
        groups: "auto", "none", a metadata key such as "line", or a regular expression.
        seed: Fixes every random choice.

    Returns:
        What `cellqc audit --json` prints.
    """
    resolved_recipe = resolve_recipe(recipe)
    image_dataset = replace(
        open_image_dataset(data, labels, groups, loading, keep_unlabeled=True), keep_conflicting=True
    )
    return check_dataset_labels(
        image_dataset.build_dataset(resolved_recipe, progress),
        resolved_recipe,
        image_dataset.cache,
        seed,
        progress,
    )


def check_project_labels(project: Project, progress: ProgressCallback = ignore_progress) -> int:
    """Check the human labels, and store the findings by sample id with the labels' `revision`. Return the
    record id.
    """
    recipe, revision = get_project_recipe(project), project.labels.get_revision()
    image_dataset = replace(open_project_dataset(project, recipe, keep_unlabeled=True), keep_conflicting=True)
    dataset = image_dataset.build_dataset(recipe, progress)
    sample_ids = [row.sample_id for row in dataset.rows]
    findings = check_dataset_labels(dataset, recipe, image_dataset.cache, 0, progress, sample_ids)
    findings["conflicts"] = get_unresolved_conflicts(project, findings, project.labels.get_human_labels())
    return project.records.add(LABEL_CHECK_KIND, LABEL_CHECK_KIND, findings | {"revision": revision})


def get_unresolved_suspects(
    findings: dict[str, Any], human_labels: Mapping[int, Label]
) -> list[dict[str, Any]]:
    """Return the suspects in `findings` that no user has relabeled since."""
    return [
        suspect
        for suspect in findings["suspects"]
        if suspect["file"] in human_labels and human_labels[suspect["file"]].id <= findings["revision"]
    ]


def get_unresolved_conflicts(
    project: Project, findings: dict[str, Any], human_labels: Mapping[int, Label]
) -> list[list[int]]:
    """Return the groups of duplicates in `findings` whose labels still differ."""
    conflicting_ids = {
        label.sample_id for labels in project.labels.find_conflicting_duplicates() for label in labels
    }
    return [
        duplicate_ids
        for duplicate_ids in findings["duplicates"]
        if conflicting_ids & set(duplicate_ids)
        or len(
            {human_labels[sample_id].name for sample_id in duplicate_ids if sample_id in human_labels}
            - {None}
        )
        > 1
    ]


def get_latest_label_check(project: Project) -> dict[str, Any] | None:
    """Return the findings that `check_project_labels` stored last, or None."""
    return project.records.get_latest_body(LABEL_CHECK_KIND)
