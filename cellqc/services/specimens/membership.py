"""Queries on stored specimen membership. Nothing here writes. The members of every layout are image ids."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellqc.registration.layouts import find_repeats
from cellqc.registration.mosaic import MosaicLayout
from cellqc.storage.project import Project


def list_mosaics(project: Project, image_ids: Iterable[int] | None = None) -> list[MosaicLayout]:
    """Return the whole layout of each specimen of several images that has a member in `image_ids`."""
    return project.specimens.list_layouts(image_ids)


def get_mosaic(project: Project, image_id: int) -> MosaicLayout | None:
    """Return the layout that has `image_id` as a member, or None if the image is a specimen by itself."""
    return next(iter(list_mosaics(project, [image_id])), None)


def get_specimen_image_ids(project: Project, image_id: int) -> list[int]:
    """Return the ids of all the images in the specimen of `image_id`."""
    layout = get_mosaic(project, image_id)
    return list(layout.members) if layout else [image_id]


def get_specimen_ids(project: Project, image_ids: Iterable[int]) -> dict[int, int]:
    """Return, for each of `image_ids`, the smallest image id in its specimen.

    That id changes when membership does, so it must not be stored.
    """
    specimen_ids = {image_id: image_id for image_id in image_ids}
    for layout in list_mosaics(project, specimen_ids):
        specimen_ids |= dict.fromkeys(specimen_ids.keys() & layout.members, min(layout.members))
    return specimen_ids


def get_membership_token(project: Project) -> str:
    """Return a token that changes whenever a mosaic can have changed."""
    return project.specimens.get_change_token()


def get_indexed_layouts(project: Project, image_ids: Sequence[int | None]) -> list[MosaicLayout]:
    """Return layouts whose members index `image_ids`. A mosaic is restricted to the members in `image_ids`.

    An image that is unreadable, or that `update_specimens` has not seen, is in no layout.
    """
    index_by_image = {image_id: index for index, image_id in enumerate(image_ids) if image_id is not None}
    layouts = [select_members(layout, index_by_image) for layout in list_mosaics(project, index_by_image)]
    joined_indices = {member for layout in layouts for member in layout.members}
    shapes = project.specimens.get_shapes(index_by_image)
    return layouts + [
        MosaicLayout((index,), ((0, 0),), (shapes[image_id],))
        for index, image_id in enumerate(image_ids)
        if image_id in shapes and index not in joined_indices
    ]


def select_members(layout: MosaicLayout, new_members: Mapping[int, int]) -> MosaicLayout:
    """Return `layout` with only the members that are keys of `new_members`, replaced by their values."""
    positions = [position for position, member in enumerate(layout.members) if member in new_members]
    offsets = np.array(layout.offsets)[positions]
    shapes = tuple(layout.field_shapes[position] for position in positions)
    members = tuple(new_members[layout.members[position]] for position in positions)
    offsets -= offsets.min(axis=0)
    return replace(
        layout,
        members=members,
        offsets=tuple((x, y) for x, y in offsets.tolist()),
        field_shapes=shapes,
        repeats=find_repeats(members, offsets, shapes),
    )
