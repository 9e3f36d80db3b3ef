"""Deriving the stored layouts from the stored links and corrections. No pixels are read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from cellqc.registration.layouts import build_layouts
from cellqc.registration.types import Field, Link
from cellqc.storage.project import Project
from cellqc.storage.specimens import SpecimenCorrection


def rebuild_layouts(project: Project, changed_image_ids: Collection[int]) -> None:
    """Lay out every field that links, corrections or stage positions connect to `changed_image_ids`."""
    repository = project.specimens
    with project.database.transaction():
        fields, corrections = repository.get_fields(), repository.list_corrections()
        detached_ids, attachments = _replay_corrections(corrections)
        links = [
            link
            for link in repository.list_links() + attachments
            if link.first in fields and link.second in fields
        ]
        # The stored mosaics include those that a removed link held together.
        groups: list[Collection[int]] = [layout.members for layout in repository.list_layouts()]
        groups += [(link.first, link.second) for link in links]
        image_ids = sorted(
            _find_connected(changed_image_ids, groups + _group_by_stage(fields)) & fields.keys()
        )
        if not image_ids:
            return
        index_by_image = {image_id: index for index, image_id in enumerate(image_ids)}
        layouts = build_layouts(
            [fields[image_id] for image_id in image_ids],
            [
                replace(link, first=index_by_image[link.first], second=index_by_image[link.second])
                for link in links
                if link.first in index_by_image
            ],
            {index_by_image[image_id] for image_id in detached_ids & index_by_image.keys()},
        )
        repository.replace_layouts(
            image_ids,
            (
                replace(
                    layout,
                    members=tuple(image_ids[member] for member in layout.members),
                    repeats=frozenset(image_ids[member] for member in layout.repeats),
                )
                for layout in layouts
            ),
        )


def _replay_corrections(corrections: Iterable[SpecimenCorrection]) -> tuple[set[int], list[Link]]:
    """Return the detached image ids and the attachments. Detaching an image cancels its earlier attachments."""
    detached_ids: set[int] = set()
    attachments: list[Link] = []
    for correction in corrections:
        if correction.undone_by:
            continue
        if correction.link:
            attachments.append(correction.link)
        else:
            detached_ids.add(correction.image_id)
            attachments = [
                link for link in attachments if correction.image_id not in (link.first, link.second)
            ]
    return detached_ids, attachments


def _group_by_stage(fields: Mapping[int, Field]) -> list[Collection[int]]:
    groups = defaultdict(list)
    for image_id, (_, context) in fields.items():
        if context.stage_position_um:
            groups[context.labels, context.coordinate_frame].append(image_id)
    return list(groups.values())


def _find_connected(image_ids: Iterable[int], groups: Iterable[Collection[int]]) -> set[int]:
    """Return the transitive closure of `image_ids` under membership of a common group."""
    neighbors: dict[int, list[int]] = defaultdict(list)
    for first, *others in groups:
        neighbors[first] += others
        for other in others:
            neighbors[other].append(first)
    connected_ids = frontier = set(image_ids)
    while frontier := {other for image_id in frontier for other in neighbors[image_id]} - connected_ids:
        connected_ids = connected_ids | frontier
    return connected_ids
