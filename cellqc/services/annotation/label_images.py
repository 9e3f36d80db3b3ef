"""Export and import of annotations as label PNGs, in the layout that `cellqc paint --strokes` reads."""

import io
import re
import uuid
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import TypeAdapter, ValidationError

from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.core.errors import InvalidParameterError, UnreadableImageError, UnusableImageError
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.metadata.table_matching import FileIndex
from cellqc.segmentation.semantic.result import SegmentationClass
from cellqc.segmentation.trainable.annotations import decode_annotations, encode_annotations_png
from cellqc.segmentation.trainable.classes import check_classes
from cellqc.services.inputs.importing import discover_sources
from cellqc.services.inputs.previews import open_image
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.measurement.files import generate_png_names
from cellqc.services.segmenters.annotations import create_area_annotation, render_annotations
from cellqc.services.segmenters.classes import add_segmentation_class, get_segmentation_classes
from cellqc.services.writes import write_service
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.pixel_classifier_file import decode_classes, encode_classes
from cellqc.storage.project import Project
from cellqc.storage.schemas.pixel_classifier_file import ExportedClass

CLASSES_FILE = "classes.json"
_CLASS_LIST_ADAPTER = TypeAdapter(list[ExportedClass])
# The suffix that ilastik and napari add to an image's name.
_LABELS_SUFFIX_PATTERN = re.compile(r"[ _-]labels(?=\.\w+$)", re.IGNORECASE)


@dataclass
class AnnotationImportResult:
    """The names of the images that were annotated, and a message for each file that was not imported."""

    image_names: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def export_annotations(project: Project) -> bytes:
    """Return a zip with a label PNG for each annotated image, and the classes in label order."""
    actions_by_image_id, buffer = (
        AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS),
        io.BytesIO(),
    )
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(
            CLASSES_FILE,
            _CLASS_LIST_ADAPTER.dump_json(
                encode_classes(get_segmentation_classes(project).values()), indent=1
            ),
        )
        for name, image_id in _get_image_ids_by_png_name(project).items():
            if image_id in actions_by_image_id:
                shape = open_image(project, image_id).get_properties().shape
                archive.writestr(
                    name, encode_annotations_png(render_annotations(project, image_id, shape, full_size=True))
                )
    return buffer.getvalue()


@write_service
def import_annotations(
    project: Project, path: Path, author: str, current_image_id: int | None = None
) -> AnnotationImportResult:
    """Add the label images in a file, directory or zip on top of the annotations of the images with
    matching names.

    A single file that matches no image applies to `current_image_id`. The import is idempotent.
    """
    image_records, image_ids_by_png_name, result = (
        project.samples.list_images(),
        _get_image_ids_by_png_name(project),
        AnnotationImportResult(),
    )
    file_index = FileIndex([image_record.name for image_record in image_records])
    with discover_sources(project, [path], LoadSettings()) as sources:
        classes = _read_classes(project, sources)
        label_files = [source for source in sources if source.problem != "skipped"]
        if not label_files:
            raise InvalidParameterError(
                "There is no label image there. Give PNG files, or a folder or zip of them."
            )
        for label_file in label_files:
            matched_indices = file_index.find(label_file.name) or file_index.find(
                _LABELS_SUFFIX_PATTERN.sub("", label_file.name)
            )
            matched_ids = (
                [image_ids_by_png_name[label_file.name]]
                if label_file.name in image_ids_by_png_name
                else [image_records[index].id for index in matched_indices]
            )
            if not matched_ids and len(label_files) == 1 and current_image_id:
                matched_ids = [current_image_id]
            if len(matched_ids) != 1:
                result.problems.append(
                    f"{label_file.name} fits {len(matched_ids)} fields. Keep it in the same folders as its image."
                    if matched_ids
                    else f"{label_file.name} is not named after any field of this project."
                )
                continue
            try:
                _import_label_image(project, matched_ids[0], label_file, classes, author)
                result.image_names.append(project.samples.get_image(matched_ids[0]).name)
            except (UnreadableImageError, UnusableImageError) as error:
                result.problems.append(str(error))
    return result


def _get_image_ids_by_png_name(project: Project) -> dict[str, int]:
    image_records = project.samples.list_images()
    names = generate_png_names([get_stored_source(project, image_record) for image_record in image_records])
    return {name: image_record.id for name, image_record in zip(names, image_records, strict=True) if name}


def _read_classes(project: Project, sources: Sequence[ImageSource]) -> list[SegmentationClass]:
    """Return the classes in `CLASSES_FILE` if `sources` include it, or else the project's."""
    classes_file = next(
        (source for source in sources if PurePosixPath(source.name).name == CLASSES_FILE), None
    )
    if classes_file is None:
        return list(get_segmentation_classes(project).values())
    try:
        classes = decode_classes(_CLASS_LIST_ADAPTER.validate_json(classes_file.path.read_bytes()))
    except ValidationError as error:
        raise InvalidParameterError(
            f"{classes_file.name} is not a list of classes. Export the strokes again."
        ) from error
    check_classes(classes)
    return classes


def _import_label_image(
    project: Project,
    image_id: int,
    label_file: ImageSource,
    classes: Sequence[SegmentationClass],
    author: str,
) -> None:
    shape = open_image(project, image_id).get_properties().shape
    labels = decode_annotations(label_file.path.read_bytes(), shape, len(classes), label_file.name)
    if not labels.any():
        raise UnusableImageError(f"{label_file.name} has no strokes: every pixel is 0.")
    with project.database.transaction():
        class_id_by_label = {
            label_value: add_segmentation_class(
                project, segmentation_class.name, segmentation_class.role, author=author
            )
            for label_value, segmentation_class in enumerate(classes, 1)
            if label_value in labels
        }
        existing_labels, class_ids = (
            render_annotations(project, image_id, shape, full_size=True),
            list(get_segmentation_classes(project)),
        )
        annotations = [
            create_area_annotation(class_id, labels == label_value)
            for label_value, class_id in class_id_by_label.items()
            if np.any(existing_labels[labels == label_value] != class_ids.index(class_id) + 1)
        ]
        AnnotationRepository(project.database).add(image_id, uuid.uuid4().hex, author, annotations)
