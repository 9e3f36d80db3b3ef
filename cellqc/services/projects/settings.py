"""A project's settings, and the load settings, recipe and targets derived from them."""

from dataclasses import replace
from typing import Any

from cellqc.core.record_types import WHOLE_FIELD
from cellqc.extraction.recipes import resolve_recipe
from cellqc.io.source import LoadSettings
from cellqc.metrics.thresholds import Aims
from cellqc.registry import Part, Recipe
from cellqc.services.projects.classes import get_critical_error
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.settings import ProjectSettings


def get_settings(project: Project) -> ProjectSettings:
    return project.settings


@write_service
def update_settings(project: Project, *, author: str, **changes: Any) -> None:
    """Store `changes`, which are keyed by the field names of `ProjectSettings`."""
    project.update_settings(**changes)


def get_load_settings(project: Project) -> LoadSettings:
    settings = project.settings
    return LoadSettings(
        settings.depth,
        settings.nucleus,
        settings.protein,
        bit_depth=settings.bit_depth,
        reader_version=settings.reader_version,
    )


def get_project_segmenter(project: Project, name: str) -> Part:
    return Part(name, project.settings.segmenter_settings.get(name, {}))


def get_project_recipe(project: Project, recipe: str | dict[str, Any] | Recipe | None = None) -> Recipe:
    """Return `recipe`, or else the project's. If it has no segmenter, the project's segmenter is set on
    it.
    """
    settings = project.settings
    resolved_recipe = resolve_recipe(recipe or settings.recipe)
    if resolved_recipe.regions is None and settings.object_segmenter:
        return replace(resolved_recipe, regions=get_project_segmenter(project, settings.object_segmenter))
    return resolved_recipe


def get_segmenter_key(recipe: Recipe) -> str:
    """Return the segmenter name under which the samples of `recipe` are stored."""
    return recipe.regions.name if recipe.regions else WHOLE_FIELD


def get_project_targets(project: Project) -> Aims:
    critical_error = get_critical_error(project)
    return (
        Aims(
            feared=critical_error, feared_error=project.settings.max_critical_error_rate or Aims.feared_error
        )
        if critical_error
        else Aims()
    )
