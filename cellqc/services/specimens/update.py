"""Incremental registration of a project's new images against each other and against its earlier ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from filelock import FileLock

from cellqc.core.cache import DiskCache, build_cache_key
from cellqc.core.errors import InvalidParameterError, LimitExceededError, UnreadableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.specimens import get_field_features, load_texture, read_field
from cellqc.io.source import ImageSource, LoadSettings, encode_load_settings
from cellqc.registration.context import are_compatible
from cellqc.registration.features import FEATURES_VERSION, MIN_FIELD_SIDE
from cellqc.registration.links import attach_fields, find_links
from cellqc.registration.screening import OverlapScreen
from cellqc.registration.types import Field, Link
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.specimens.layouts import rebuild_layouts
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

# Bounds the keypoints in memory, which take about 0.1 MB for each field, in a project of any size.
_CHUNK_SIZE = 4000
# With more new fields, screening an earlier field is no faster than indexing it with them.
_MAX_SCREENED_COUNT = 16


@write_service
def update_specimens(project: Project, author: str, progress: ProgressCallback = ignore_progress) -> None:
    """Register the images that were added since the last call, and update the mosaics that they join."""
    registrar = FieldRegistrar(project, progress)
    if not project.specimens.list_unregistered_image_ids(registrar.version):
        return
    # Concurrent imports would otherwise miss the links between each other's images.
    with FileLock(project.directory / "jobs" / "specimens.lock"):
        for image_ids in _iter_chunks(project.specimens.list_unregistered_image_ids(registrar.version)):
            registrar.register_images(image_ids)


class FieldRegistrar:
    """Reads the registration features of a project's images, and stores the links between them."""

    def __init__(self, project: Project, progress: ProgressCallback = ignore_progress) -> None:
        self.project, self.progress = project, progress
        self.load_settings = get_load_settings(project)
        self.cache = get_feature_cache(project.workspace_directory)
        self.version = build_cache_key(FEATURES_VERSION, encode_load_settings(self.load_settings))[:16]

    def register_images(self, image_ids: Sequence[int]) -> None:
        repository, sources = self.project.specimens, self.get_sources(image_ids)
        read_one = partial(_read_shape_and_field, load_settings=self.load_settings, cache=self.cache)
        results = map_parallel(read_one, list(sources.values()), "Finding keypoints", self.progress)
        shapes, new_fields = {}, {}
        for image_id, (shape, field) in zip(sources, list(results), strict=True):
            shapes[image_id] = shape
            if field:
                new_fields[image_id] = field
        links = list(self._find_new_links(new_fields)) if new_fields else []
        with self.project.database.transaction():
            # Images that are registered again, under other load settings, may leave their mosaics.
            former_members = {
                member for layout in repository.list_layouts(sources) for member in layout.members
            }
            repository.add_registrations(self.version, shapes, new_fields, links)
            if changed_ids := former_members | new_fields.keys():
                rebuild_layouts(self.project, changed_ids)

    def register_attachments(self, pairs: Sequence[tuple[int, int]]) -> list[Link]:
        """Return a person's link from the first to the second image id of each pair. Nothing is stored."""
        image_ids = {image_id for pair in pairs for image_id in pair}
        graph = _FieldGraph(self, dict(self._iter_fields(self.project.specimens.get_fields(image_ids))))
        if len(graph.fields) < len(image_ids):
            raise InvalidParameterError(
                f"Only readable images of at least {MIN_FIELD_SIDE} pixels on a side can be attached."
            )
        links = []
        for first, second in pairs:
            indices = graph.image_ids.index(first), graph.image_ids.index(second)
            link = graph.to_image_ids(attach_fields(graph.fields, graph.load_texture, *indices))
            if link.first != first:
                offset = link.offset and (-link.offset[0], -link.offset[1])
                link = replace(link, first=first, second=second, offset=offset)
            links.append(link)
        return links

    def get_sources(self, image_ids: Sequence[int]) -> dict[int, ImageSource]:
        return {
            image.id: get_stored_source(self.project, image)
            for image in self.project.samples.list_images(image_ids)
        }

    def _find_new_links(self, new_fields: Mapping[int, Field]) -> Iterator[Link]:
        contexts = {field.context for field in new_fields.values()}
        earlier_fields = {
            image_id: field
            for image_id, field in self.project.specimens.get_fields(version=self.version).items()
            if any(are_compatible(field.context, context) for context in contexts)
        }
        earlier = self._iter_fields(earlier_fields)
        if earlier_fields and len(new_fields) <= _MAX_SCREENED_COUNT:
            screen = OverlapScreen([field.features.keypoints for field in new_fields.values()])
            # Tiles that only abut share no keypoints.
            frames = {context.coordinate_frame for context in contexts if context.stage_position_um}
            earlier = (
                (image_id, field)
                for image_id, field in earlier
                if (field.context.stage_position_um and field.context.coordinate_frame in frames)
                or screen.may_overlap(field.features.keypoints)
            )
        while True:
            fields = dict(islice(earlier, _CHUNK_SIZE))
            graph = _FieldGraph(self, {**fields, **new_fields})
            links = find_links(graph.fields, graph.load_texture, len(fields), self.progress)
            yield from map(graph.to_image_ids, links)
            if len(fields) < _CHUNK_SIZE:
                return

    def _iter_fields(self, stored_fields: Mapping[int, Field]) -> Iterator[tuple[int, Field]]:
        """Yield those of `stored_fields` that are still readable, with their keypoints."""
        for done_count, (image_id, source) in enumerate(self.get_sources(list(stored_fields)).items()):
            self.progress("Searching earlier images for overlaps", done_count, len(stored_fields))
            try:
                with CachedImage(source, self.load_settings, self.cache) as cached_image:
                    features = get_field_features(cached_image)
            except (UnreadableImageError, LimitExceededError):
                continue
            yield image_id, Field(features, stored_fields[image_id].context)


class _FieldGraph:
    """Fields under the consecutive indices that registration uses."""

    def __init__(self, registrar: FieldRegistrar, field_by_image: Mapping[int, Field]) -> None:
        self.registrar, self.sources = registrar, registrar.get_sources(list(field_by_image))
        self.image_ids, self.fields = list(field_by_image), list(field_by_image.values())

    def load_texture(self, index: int) -> np.ndarray:
        source = self.sources[self.image_ids[index]]
        return load_texture(source, self.fields[index], self.registrar.load_settings, self.registrar.cache)

    def to_image_ids(self, link: Link) -> Link:
        return replace(link, first=self.image_ids[link.first], second=self.image_ids[link.second])


def _read_shape_and_field(
    source: ImageSource, load_settings: LoadSettings, cache: DiskCache
) -> tuple[tuple[int, int] | None, Field | None]:
    """The shape is None for an unreadable image. A crop has no field, and costs one cache read."""
    try:
        with CachedImage(source, load_settings, cache) as cached_image:
            shape = cached_image.get_properties().shape
    except (UnreadableImageError, LimitExceededError):
        return None, None
    field = read_field(source, load_settings, cache) if min(shape) >= MIN_FIELD_SIDE else None
    return shape, field if isinstance(field, Field) else None


def _iter_chunks(image_ids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (image_ids[start : start + _CHUNK_SIZE] for start in range(0, len(image_ids), _CHUNK_SIZE))
