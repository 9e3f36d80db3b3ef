"""A person's corrections of specimen membership. The grades of the affected fields follow each one."""

from itertools import islice

from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.services.grading.specimen_results import regrade_outdated_results
from cellqc.services.specimens.layouts import rebuild_layouts
from cellqc.services.specimens.membership import (
    get_mosaic,
    get_specimen_ids,
    get_specimen_image_ids,
    list_mosaics,
)
from cellqc.services.specimens.update import FieldRegistrar, update_specimens
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.specimens import SpecimenCorrection

# Each pair of fields costs a cross-correlation, so only this many are searched for an overlap.
_MAX_SEARCHED_PAIR_COUNT = 64
# The images that are offered for attaching were added at most this many images before or after.
_MAX_TARGET_DISTANCE = 500


@write_service
def detach_field(
    project: Project, image_id: int, author: str, progress: ProgressCallback = ignore_progress
) -> None:
    """Make the image a specimen by itself. It joins no other until a person attaches it or undoes this."""
    with project.database.transaction():
        if get_mosaic(project, image_id) is None:
            raise InvalidParameterError("This image is not in a mosaic. Someone may have just detached it.")
        project.specimens.add_detachment(image_id, author)
        rebuild_layouts(project, [image_id])
    regrade_outdated_results(project, author, progress)


@write_service
def attach_field(
    project: Project,
    image_id: int,
    target_image_id: int,
    author: str,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Merge the specimens of two images, at the best overlap between their fields."""
    update_specimens(project, author, progress)
    target_ids = get_specimen_image_ids(project, target_image_id)
    if image_id in target_ids:
        raise InvalidParameterError("These images are already fields of one colony.")
    own_ids = dict.fromkeys([image_id, *get_specimen_image_ids(project, image_id)])
    pairs = ((target, own) for own in own_ids for target in dict.fromkeys([target_image_id, *target_ids]))
    links = FieldRegistrar(project).register_attachments(list(islice(pairs, _MAX_SEARCHED_PAIR_COUNT)))
    link = max(links, key=lambda link: link.correlation)
    with project.database.transaction():
        project.specimens.add_attachment(link, author)
        rebuild_layouts(project, [image_id])
    regrade_outdated_results(project, author, progress)


@write_service
def undo_correction(
    project: Project, correction_id: int, author: str, progress: ProgressCallback = ignore_progress
) -> None:
    """Revert one detachment or attachment, which may be anyone's. A second call has no effect."""
    with project.database.transaction():
        for correction in project.specimens.list_corrections():
            if correction.id == correction_id and not correction.undone_by:
                project.specimens.add_undo(correction, author)
                rebuild_layouts(project, correction.image_ids)
    regrade_outdated_results(project, author, progress)


def list_attachment_targets(project: Project, image_id: int) -> dict[int, int]:
    """Return the field count of other specimens, by their first image id.

    Those that overlap the image come first, and then those that were added closest to it.
    """
    linked_ids = project.specimens.get_linked_image_ids([image_id])
    own_ids = set(get_specimen_image_ids(project, image_id))
    nearby_ids = project.specimens.get_fields(
        [*linked_ids, *range(image_id - _MAX_TARGET_DISTANCE, image_id + _MAX_TARGET_DISTANCE + 1)]
    ).keys()
    if image_id not in nearby_ids:
        return {}
    ordered_ids = sorted(
        nearby_ids - own_ids, key=lambda other: (other not in linked_ids, abs(other - image_id))
    )
    field_counts = {min(layout.members): len(layout.members) for layout in list_mosaics(project, ordered_ids)}
    return {
        specimen_id: field_counts.get(specimen_id, 1)
        for specimen_id in get_specimen_ids(project, ordered_ids).values()
    }


def list_corrections(project: Project, image_id: int) -> list[SpecimenCorrection]:
    """Return the corrections that concern the image's specimen or a field that overlaps it, newest first."""
    member_ids = set(get_specimen_image_ids(project, image_id))
    related_ids = member_ids | project.specimens.get_linked_image_ids(member_ids)
    return [
        correction
        for correction in reversed(project.specimens.list_corrections())
        if not related_ids.isdisjoint(correction.image_ids)
    ]
