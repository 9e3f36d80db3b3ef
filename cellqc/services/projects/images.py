"""Reading a project's images and samples, and the revision of their labels."""

from collections.abc import Iterable

from cellqc.core.record_types import ImageRecord, Sample
from cellqc.storage.project import Project


def count_images(project: Project) -> int:
    return project.samples.count_images()


def get_image(project: Project, image_id: int) -> ImageRecord:
    return project.samples.get_image(image_id)


def list_images(project: Project, image_ids: Iterable[int] | None = None) -> list[ImageRecord]:
    """Return those of `image_ids` that exist, or all images, in id order."""
    return project.samples.list_images(image_ids)


def get_image_names(project: Project, image_ids: Iterable[int] | None = None) -> dict[int, str]:
    return {image.id: image.name for image in project.samples.list_images(image_ids)}


def get_sample(project: Project, sample_id: int) -> Sample:
    return project.samples.get(sample_id)


def get_field_sample_id(project: Project, image_id: int) -> int:
    """Return the id of the sample that is the whole image."""
    return project.samples.list_for_image(image_id)[0].id


def get_label_revision(project: Project) -> int:
    """Return a counter that increases with every stored label, and is 0 before the first."""
    return project.labels.get_revision()
