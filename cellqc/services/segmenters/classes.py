"""A project's segmentation classes, which annotations refer to."""

from typing import cast

from cellqc.core.errors import InvalidParameterError
from cellqc.segmentation.semantic.result import ROLES, Role, SegmentationClass
from cellqc.segmentation.trainable.classes import check_classes, infer_role
from cellqc.services.writes import write_service
from cellqc.storage.pixel_classifiers import SegmentationClassRepository
from cellqc.storage.project import Project


def get_segmentation_classes(project: Project) -> dict[int, SegmentationClass]:
    """Return the classes by id, in the order of their label values, which start at 1."""
    return {
        class_record.id: SegmentationClass(class_record.name, cast(Role, class_record.role))
        for class_record in SegmentationClassRepository(project.database).list_all()
    }


@write_service
def add_segmentation_class(project: Project, name: str, role: Role | None = None, *, author: str) -> int:
    """Return the id of the class called `name`, adding it if needed. A removed class is restored with its
    annotations.
    """
    repository, name = SegmentationClassRepository(project.database), " ".join(name.split())
    with project.database.transaction():
        for existing_class in repository.list_all():
            if existing_class.name.casefold() == name.casefold():
                return existing_class.id
        for removed_class in repository.list_all(removed=True):
            if removed_class.name.casefold() == name.casefold():
                update_segmentation_class(
                    project, removed_class.id, name, role or cast(Role, removed_class.role), author
                )
                return removed_class.id
        new_class = SegmentationClass(name, role or infer_role(name))
        check_classes([*get_segmentation_classes(project).values(), new_class])
        return repository.add(new_class.name, new_class.role)


@write_service
def update_segmentation_class(project: Project, class_id: int, name: str, role: Role, author: str) -> None:
    """Set the name and role of a class. The role determines its color. Its annotations are kept."""
    if role not in ROLES:
        raise InvalidParameterError(f"A class can count as {', '.join(ROLES)}, but not as “{role}”.")
    updated_class = SegmentationClass(" ".join(name.split()), role)
    with project.database.transaction():
        check_classes(list((get_segmentation_classes(project) | {class_id: updated_class}).values()))
        SegmentationClassRepository(project.database).update(class_id, updated_class.name, role)


@write_service
def remove_segmentation_class(project: Project, class_id: int, author: str) -> None:
    """Remove a class. Its annotations stay in the history, but are neither displayed nor trained on."""
    with project.database.transaction():
        check_classes(
            [
                segmentation_class
                for other_id, segmentation_class in get_segmentation_classes(project).items()
                if other_id != class_id
            ]
        )
        SegmentationClassRepository(project.database).remove(class_id)
