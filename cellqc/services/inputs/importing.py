"""Import images, and any accompanying labels, into a project."""

import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

from cellqc import registry
from cellqc.core.cache import DiskCache
from cellqc.core.errors import CellQCError, InvalidParameterError, InvalidTableError, UnreadableImageError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE, iter_extracted_features
from cellqc.io.channel_pairing import group_channel_files
from cellqc.io.channels import EACH_FILE
from cellqc.io.discovery import discover_images
from cellqc.io.loader import load_image
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.metadata.class_names import normalize_class_name
from cellqc.metadata.feature_csv import is_table
from cellqc.metadata.labels import DiscoveredLabels, find_labels
from cellqc.metadata.table_matching import format_list
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.imported_labels import import_labels
from cellqc.services.placement.synchronization import record_import, store_image_details, sync_cultures
from cellqc.services.projects.settings import get_load_settings, get_project_recipe
from cellqc.services.specimens.update import update_specimens
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

_MAX_NAME_BYTES = 240
# Some imagers write a sidecar text file for every image.
_MAX_TABLE_COUNT = 10
# How often a long import places the images that it has so far, so that Plates and Today show them.
_SYNC_INTERVAL_SECONDS = 10


@write_service
def save_uploads(project: Project, uploads: Iterable[tuple[str, IO[bytes]]], author: str) -> Path:
    """Write (name, file) pairs to a new directory and return it. It is removed once a job has imported
    them.
    """
    directory = project.upload_directory / uuid.uuid4().hex / "Uploaded"
    try:
        _write_uploads(directory, uploads)
    except OSError:
        project.discard_uploads([directory])
        raise
    return directory


def _write_uploads(directory: Path, uploads: Iterable[tuple[str, IO[bytes]]]) -> None:
    for name, file in uploads:
        parts = [
            _sanitize_path_part(part)
            for part in PurePosixPath(name.replace("\\", "/")).parts
            if part.strip("./")
        ]
        path = requested_path = directory.joinpath(*parts or ["image"])
        copy_count = 1
        while path.exists():
            copy_count += 1
            path = requested_path.with_stem(f"{requested_path.stem} ({copy_count})")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as saved_file:
            shutil.copyfileobj(file, saved_file)


def _sanitize_path_part(part: str) -> str:
    # A colon would name a drive on Windows.
    return part.replace(":", "_").replace("\0", "").encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")


def parse_user_path(text: str) -> Path:
    """Return the absolute path in `text`, which may be quoted. Raise if it does not exist."""
    path = Path(text.strip().strip("\"'")).expanduser()
    if not text.strip() or not path.exists():
        raise InvalidParameterError(
            f"There is nothing at {text.strip()}. Check the path, and that its disk is connected."
        )
    return path.absolute()


@contextmanager
def discover_sources(
    project: Project, paths: Sequence[str | Path], load_settings: LoadSettings
) -> Iterator[list[ImageSource]]:
    """Yield the sources in `paths`. Uploaded files among them are removed if the block exits without an
    error.
    """
    project.upload_directory.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=project.upload_directory) as unpack_directory:
        yield discover_images([Path(path) for path in paths], load_settings, Path(unpack_directory))
    project.discard_uploads(paths)


def find_sources_needing_channel_roles(project: Project, path: Path) -> list[ImageSource]:
    """Return a source per file in `path` if its fields have several stains and the project has no channel
    roles.
    """
    load_settings = get_load_settings(project)
    if load_settings.nucleus or load_settings.protein or not path.exists():
        return []
    sources = [
        source for source in discover_images([path], LoadSettings(protein=EACH_FILE)) if not source.problem
    ]
    channel_groups, segmenter = (
        group_channel_files([source.name for source in sources]),
        get_project_recipe(project).regions,
    )
    if (segmenter and registry.get_segmenter(segmenter.name).object_type == "cells") or any(
        not any(channel.is_transmitted for channel in channel_by_file.values())
        for channel_by_file in channel_groups
    ):
        return sources
    try:
        return sources if sources and load_image(sources[0]).kind == "channels" else []
    except CellQCError:
        return []


def store_sources(
    project: Project,
    sources: Sequence[ImageSource],
    progress: ProgressCallback = ignore_progress,
    batch_id: int | None = None,
) -> Iterator[tuple[ImageSource, int | None]]:
    """Copy each source into the project, and yield it with its image id, or with None if it has a problem.

    The caller must then call `sync_cultures`.
    """
    store_file, last_sync = cache(project.store_file), time.monotonic()
    for done_count, source in enumerate(sources):
        if time.monotonic() - last_sync > _SYNC_INTERVAL_SECONDS:
            sync_cultures(project)
            last_sync = time.monotonic()
        progress("Copying images into the project", done_count, len(sources))
        if not source.problem:
            try:
                content_hashes = (
                    store_file(source.path),
                    store_file(source.nucleus_path) if source.nucleus_path else "",
                )
            except UnreadableImageError as error:
                source = replace(source, problem="unreadable", reason=str(error))
            else:
                with project.database.transaction():
                    image_id = project.samples.add_image(
                        source.name, content_hashes[0], source.plane, content_hashes[1]
                    )[0]
                    record_import(project, image_id, source, batch_id)
                yield source, image_id
                continue
        yield source, None


@write_service
def import_images(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    paths: Sequence[str | Path],
    author: str,
    table: str | Path | None = None,
    with_labels: bool = True,
) -> dict[str, Any]:
    """Import images, with the labels from their directories, file names or `table`. This is idempotent.

    If `paths` holds only a table, it labels the project's existing images. If the directory structure is
    ambiguous, the images are imported unlabeled, and the result has a `question` for
    `answer_directory_question`.
    """
    load_settings, class_names = get_load_settings(project), project.classes.list_names()
    with discover_sources(project, paths, load_settings) as sources:
        table_paths = [
            source.path for source in sources if source.problem == "skipped" and is_table(source.path)
        ]
        if with_labels and len(sources) == len(table_paths) == 1:
            return _label_from_table(project, table_paths[0], author)
        discovered = _discover_labels(sources, table, table_paths, class_names) if with_labels else None
        if discovered and discovered.origin == "none" and not discovered.alternatives and len(paths) == 1:
            discovered = _find_labels_from_directory_name(sources, Path(paths[0]), project) or discovered
        sources = check_readability(
            sources, load_settings, get_feature_cache(project.workspace_directory), progress
        )
        image_id_by_index, problems = {}, []
        for index, (source, image_id) in enumerate(store_sources(project, sources, progress)):
            if image_id is not None:
                image_id_by_index[index] = image_id
            elif source.path not in table_paths:
                problems.append(f"{source.name}: {source.reason}")
    sync_cultures(project)
    label_summary = _store_labels(project, image_id_by_index, discovered, author)
    update_specimens(project, author, progress)
    return {"images": len(image_id_by_index), "problems": problems} | label_summary


def _find_labels_from_directory_name(
    sources: Sequence[ImageSource], directory: Path, project: Project
) -> DiscoveredLabels | None:
    """Return labels that use the name of `directory` itself, such as "good", as a class, or None if it is
    not one.
    """
    if (
        directory.is_relative_to(project.upload_directory)
        or directory.is_file()
        and directory.suffix.lower() != ".zip"
    ):
        return None
    prefixed_sources = [replace(source, name=f"{directory.name}/{source.name}") for source in sources]
    discovered = find_labels(prefixed_sources, project_classes=project.classes.list_names())
    return discovered if discovered.origin == "folders" or discovered.alternatives else None


def _store_labels(
    project: Project, image_id_by_index: dict[int, int], discovered: DiscoveredLabels | None, author: str
) -> dict[str, Any]:
    """Store `discovered`, whose indices `image_id_by_index` maps to images. If ambiguous, the result has a
    `question`.
    """
    if discovered is None:
        return {"labelled": 0, "notes": []}

    def pair_with_image_ids(labels: Sequence[str | None]) -> list[tuple[int, str]]:
        return [(image_id, name) for index, image_id in image_id_by_index.items() if (name := labels[index])]

    with project.database.transaction():
        for index, image_id in image_id_by_index.items():
            if group := discovered.groups and discovered.groups[index]:
                project.samples.update_metadata(image_id, {"group": group})
        details = {
            image_id: discovered.details[index]
            for index, image_id in image_id_by_index.items()
            if discovered.details[index]
        }
        store_image_details(project, details, author, "Table that came with the images")
        labeled_count, notes = import_labels(project, pair_with_image_ids(discovered.labels), author)
    if alternatives := [
        alternative for alternative in map(pair_with_image_ids, discovered.alternatives) if alternative
    ]:
        return {"labelled": 0, "notes": [], "question": {"id": uuid.uuid4().hex, "readings": alternatives}}
    return {"labelled": labeled_count, "notes": [*notes, *discovered.notes]}


def _label_from_table(project: Project, table_path: Path, author: str) -> dict[str, Any]:
    if not (image_records := project.samples.list_images()):
        raise InvalidTableError(
            "There are no images for this table to label yet. Add them first, or together with it."
        )
    # Images from different imports can share a name. A table row must not label all of them.
    name_counts = Counter(image_record.name for image_record in image_records)
    image_records = list({image_record.name: image_record for image_record in image_records}.values())
    sources = [
        ImageSource(image_record.name, project.get_file_path(image_record.content_hash))
        for image_record in image_records
    ]
    discovered = find_labels(sources, table_path, project.classes.list_names())
    if ambiguous_names := [
        image_record.name
        for image_record, name in zip(image_records, discovered.labels, strict=True)
        if name and name_counts[image_record.name] > 1
    ]:
        discovered.notes.append(
            f"Several images have each of these names, so their rows were not used: {format_list(ambiguous_names)}. "
            "Add those images again together with the table."
        )
    image_id_by_index = {
        index: image_record.id
        for index, image_record in enumerate(image_records)
        if name_counts[image_record.name] == 1
    }
    return {"images": 0, "problems": []} | _store_labels(project, image_id_by_index, discovered, author)


def _discover_labels(
    sources: Sequence[ImageSource],
    table: str | Path | None,
    table_paths: Sequence[Path],
    class_names: Sequence[str],
) -> DiscoveredLabels:
    """Return the labels from `table` or the images' paths or, failing that, from the only usable one of
    `table_paths`.
    """
    discovered = find_labels(sources, table, class_names)
    if table:
        return discovered
    labels_by_table, error_notes = {}, []
    for path in table_paths[:_MAX_TABLE_COUNT]:
        try:
            labels_by_table[path.name] = find_labels(sources, path, class_names)
        except InvalidTableError as error:
            error_notes.append(f"{path.name} was not used for labels. {error}")
    if len(set(discovered.labels) - {None}) > 1:
        discovered.notes.extend(
            f"The labels come from the {discovered.origin}, and {name} says otherwise. To use it, add it on its own."
            for name, table_labels in labels_by_table.items()
            if any(
                table_label and normalize_class_name(table_label) != normalize_class_name(own_label or "")
                for own_label, table_label in zip(discovered.labels, table_labels.labels, strict=True)
            )
        )
    elif len(labels_by_table) == 1:
        return labels_by_table.popitem()[1]
    elif labels_by_table:
        discovered.notes.append(
            f"Several tables hold labels ({format_list(list(labels_by_table))}). Add the one to use on its own."
        )
    else:
        discovered.notes.extend(error_notes[:2])
    return discovered


def check_readability(
    sources: Sequence[ImageSource], load_settings: LoadSettings, cache: DiskCache, progress: ProgressCallback
) -> list[ImageSource]:
    """Return `sources`, with `problem` set on each that cannot be decoded."""
    return [
        extracted.source
        for extracted in iter_extracted_features(
            sources, PROPERTIES_ONLY_RECIPE, load_settings, cache, progress
        )
    ]
