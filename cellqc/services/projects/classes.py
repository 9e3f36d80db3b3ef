"""A project's classes: their names, descriptions, examples and colors, and which count as bad."""

from collections.abc import Iterable

from cellqc.core.types import infer_bad_classes
from cellqc.reports.colors import assign_class_colors
from cellqc.services.projects.templates import get_template
from cellqc.services.writes import write_service
from cellqc.storage.project import Project


def get_class_names(project: Project) -> list[str]:
    """Return the current class names, in the order added."""
    return project.classes.list_names()


def get_class_id(project: Project, name: str) -> int:
    return project.classes.get_id(name)


def resolve_class_name(project: Project, name: str) -> str | None:
    """Return the current name of the class that is or was called `name`, or None if there is none."""
    return project.classes.resolve_name(project.classes.find_id(name))


def get_class_descriptions(project: Project) -> dict[str, str]:
    return project.classes.get_descriptions()


def get_class_examples(project: Project, name: str) -> list[int]:
    """Return the ids of the samples that illustrate the class."""
    return project.classes.list_example_ids(name)


def get_critical_error(project: Project) -> tuple[str, str] | None:
    """Return the current names of the critical error's true and predicted classes.

    Return None if none is set, or if the two classes have been merged.
    """
    names = project.classes.resolve_names(project.settings.critical_class_ids or ())
    return (names[0], names[1]) if len(names) == 2 else None


def get_bad_classes(project: Project) -> list[str]:
    """Return the current names of the classes that count against a culture: the configured ones, or a
    default.
    """
    if (class_ids := project.settings.bad_class_ids) is not None:
        return project.classes.resolve_names(class_ids)
    return infer_bad_classes(project.classes.list_names()) or list(get_critical_error(project) or ())[:1]


@write_service
def set_bad_classes(project: Project, names: Iterable[str], author: str) -> None:
    project.update_settings(bad_class_ids=[project.classes.get_id(name) for name in names])


def get_class_colors(project: Project) -> dict[str, str]:
    return assign_class_colors(project.classes.list_names(), get_bad_classes(project))


@write_service
def rename_class(project: Project, old_name: str, new_name: str, author: str) -> None:
    """Rename a class. If it counted as bad because of `old_name`, it stays bad under `new_name`."""
    with project.database.transaction():
        if old_name in (bad_class_names := get_bad_classes(project)):
            set_bad_classes(project, bad_class_names, author)
        project.classes.rename(old_name, new_name)


@write_service
def add_classes(project: Project, names: Iterable[str], author: str) -> None:
    """Add all of `names` or none. A name that a class already has is ignored, and a blank one is an error."""
    with project.database.transaction():
        for name in names:
            project.classes.add(name)


@write_service
def set_class_description(project: Project, name: str, description: str, author: str) -> None:
    project.classes.set_description(name, description)


@write_service
def set_class_examples(project: Project, name: str, sample_ids: Iterable[int], author: str) -> None:
    project.classes.set_example_ids(name, sample_ids)


@write_service
def merge_classes(project: Project, source: str, target: str, author: str) -> None:
    """Make the labels of class `source` count as class `target`."""
    project.classes.merge(source, target)


@write_service
def delete_class(project: Project, name: str, author: str) -> None:
    """Delete a class that no person's label uses."""
    project.labels.delete_class(name)


def delete_unused_template_classes(project: Project) -> list[str]:
    """Delete the template's classes if the first labels use only other classes. Return the deleted names."""
    template_classes = get_template(project.settings.template or "own").classes
    with project.database.transaction():
        used_classes = {label.name for label in project.labels.get_history() if label.name}
        if (
            len(used_classes) < 2
            or used_classes & set(template_classes)
            or project.models.list_all()
            or project.rules.get_latest()
        ):
            return []
        unused_classes = [name for name in project.classes.list_names() if name in template_classes]
        for name in unused_classes:
            project.labels.delete_class(name)
    return unused_classes
