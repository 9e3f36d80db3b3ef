"""A project's saved pixel classifiers, and the active semantic segmenter."""

from dataclasses import replace
from functools import lru_cache

from cellqc.core.annotation_types import PixelClassifierRecord
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import InvalidParameterError
from cellqc.registry import DEFAULT_SEGMENTER
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.segmentation.semantic.result import SemanticSegmenter
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.services.writes import write_service
from cellqc.storage.pixel_classifier_file import (
    PIXEL_CLASSIFIER_SUFFIX,
    deserialize_pixel_classifier,
    serialize_pixel_classifier,
)
from cellqc.storage.pixel_classifiers import PixelClassifierRepository
from cellqc.storage.project import Project

DEFAULT_CLASSIFIER_NAME, PRETRAINED_SEGMENTER_NAME = "Painted map", "Built-in map"
CLASSIFIER_FILE_SUFFIX = PIXEL_CLASSIFIER_SUFFIX
_decode_classifier_cached = lru_cache(maxsize=4)(deserialize_pixel_classifier)


def load_active_segmenter(project: Project) -> SemanticSegmenter:
    """Return the active pixel classifier, or the pretrained segmenter if none is active."""
    record = PixelClassifierRepository(project.database).get_active()
    return load_saved_pixel_classifier(project, record) if record else load_pretrained_segmenter()


def get_active_pixel_classifier(project: Project) -> PixelClassifierRecord | None:
    """Return the record of the active pixel classifier, or None if the pretrained segmenter is in use."""
    return PixelClassifierRepository(project.database).get_active()


def list_pixel_classifiers(project: Project) -> list[PixelClassifierRecord]:
    return PixelClassifierRepository(project.database).list_all()


def get_active_segmenter_title(project: Project) -> str:
    record = PixelClassifierRepository(project.database).get_active()
    return record.title if record else PRETRAINED_SEGMENTER_NAME


def load_saved_pixel_classifier(project: Project, record: PixelClassifierRecord) -> PaintedMap:
    classifier = _decode_classifier_cached(
        PixelClassifierRepository(project.database).read_file_bytes(record.id), record.title
    )
    return replace(classifier, name=record.name, version=record.version)


def compute_classifier_digest(classifier: PaintedMap) -> str:
    """Return a digest that is equal for classifiers with the same predictions and class names."""
    return build_cache_key(
        classifier.provenance,
        [(segmentation_class.name, segmentation_class.role) for segmentation_class in classifier.classes],
    )


@write_service
def store_pixel_classifier(
    project: Project,
    classifier: PaintedMap,
    author: str,
    name: str = "",
    agreement: float | None = None,
    is_imported: bool = False,
) -> PixelClassifierRecord:
    """Store `classifier` as the next version of `name`, or return the record of an identical version.

    `name` defaults to that of the last classifier trained in this project.
    """
    repository, digest = PixelClassifierRepository(project.database), compute_classifier_digest(classifier)
    with project.database.transaction():
        records = repository.list_all()
        name = " ".join(name.split()) or next(
            (other_record.name for other_record in records if not other_record.imported),
            DEFAULT_CLASSIFIER_NAME,
        )
        # An imported and a locally trained classifier are never versions of each other, even with equal
        # names.
        while any(
            other_record.name == name and other_record.imported != is_imported for other_record in records
        ):
            name += " (imported)" if is_imported else " (painted here)"
        versions = [other_record for other_record in records if other_record.name == name]
        if duplicate := next(
            (other_record for other_record in versions if other_record.digest == digest), None
        ):
            return duplicate
        version = max([classifier.version, 1, *(other_record.version + 1 for other_record in versions)])
        file_bytes = serialize_pixel_classifier(replace(classifier, name=name, version=version))
        return repository.add(
            PixelClassifierRecord(
                0, name, version, digest, classifier.field_count, agreement, is_imported, author
            ),
            file_bytes,
        )


@write_service
def activate_pixel_classifier(project: Project, record: PixelClassifierRecord | None, author: str) -> None:
    """Measure with the classifier of `record` from now on. None selects the pretrained segmenter."""
    repository, measurement_repository = PixelClassifierRepository(project.database), project.measurements
    with project.database.transaction():
        if repository.get_active() != record:
            repository.activate(record.id if record else None, author)
        if measurement_repository.get_selected_segmenter() != DEFAULT_SEGMENTER:
            measurement_repository.select_segmenter(DEFAULT_SEGMENTER, author)


@write_service
def rename_pixel_classifier(project: Project, old_name: str, new_name: str, author: str) -> None:
    repository, new_name = PixelClassifierRepository(project.database), " ".join(new_name.split())
    with project.database.transaction():
        if not new_name or (
            new_name != old_name
            and any(other_record.name == new_name for other_record in repository.list_all())
        ):
            raise InvalidParameterError("Give the map a name that no other map has.")
        repository.rename(old_name, new_name)


def export_pixel_classifier(project: Project, record: PixelClassifierRecord) -> bytes:
    """Return the classifier's file, for another project or for `cellqc measure --map`."""
    return serialize_pixel_classifier(load_saved_pixel_classifier(project, record))


@write_service
def import_pixel_classifier(
    project: Project, file_bytes: bytes, file_name: str, author: str
) -> PixelClassifierRecord:
    """Store a classifier from a file, without activating it."""
    classifier = deserialize_pixel_classifier(file_bytes, file_name)
    return store_pixel_classifier(
        project, classifier, author, classifier.name or file_name.rsplit(".", 1)[0], is_imported=True
    )
