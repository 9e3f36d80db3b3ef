"""A project's healthy images, and the anomaly detector that is fitted to them."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import safetensors.numpy

from cellqc.anomaly import detector
from cellqc.anomaly.detector import (
    MIN_FIELD_COUNT,
    AnomalyDetector,
    fit_anomaly_detector,
    get_reference_encoder,
)
from cellqc.core.annotation_types import HEALTH_ANNOTATION_KINDS, Annotation
from cellqc.core.cache import build_cache_key
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import ImageRecord
from cellqc.encoders.field_tokens import FieldTokens, get_tokens_provenance
from cellqc.io.source import encode_load_settings
from cellqc.services.inputs.previews import open_image
from cellqc.services.projects.classes import get_critical_error
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.segmenters.annotations import get_annotation_mask
from cellqc.services.writes import write_service
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.pixel_classifiers import AnomalyReferenceRepository
from cellqc.storage.project import Project
from cellqc.storage.schemas import model_file
from cellqc.storage.schemas.document import validate_document

# More images would add little accuracy, and each must be encoded.
MAX_HEALTHY_IMAGES = 30
# The parts of the stored reference: the detector fitted to healthy images, and the areas marked normal.
_FIELDS_PART, _ACCEPTED_PART = "fields", "accepted"
_INCLUDE_LABELED_RECORD_KIND = "healthy by label"
_HEALTHY_CLASS_NAMES = ("good", "healthy", "normal", "undifferentiated")


def load_anomaly_detector(project: Project) -> AnomalyDetector | None:
    """Return the detector, or None until the Paint page has fitted one to enough healthy images."""
    parts = AnomalyReferenceRepository(project.database).get_serialized_arrays()
    return _decode_detector(parts[_FIELDS_PART], parts.get(_ACCEPTED_PART)) if _FIELDS_PART in parts else None


def get_healthy_class(project: Project) -> str | None:
    """Return the class whose name means healthy, or else the predicted class of the critical error."""
    critical_error = get_critical_error(project)
    healthy_names = (name for name in project.classes.list_names() if name.casefold() in _HEALTHY_CLASS_NAMES)
    return next(healthy_names, critical_error[1] if critical_error else None)


@write_service
def mark_healthy(project: Project, image_id: int, is_healthy: bool, action_id: str, author: str) -> None:
    AnnotationRepository(project.database).add(
        image_id, action_id, author, [Annotation("healthy" if is_healthy else "not healthy")]
    )


def is_labeled_included(project: Project) -> bool:
    """Return whether images labeled with the healthy class count as healthy. The default is True."""
    return project.records.get_latest_body(_INCLUDE_LABELED_RECORD_KIND) is not False


@write_service
def set_labeled_included(project: Project, is_included: bool, author: str) -> None:
    if is_included != is_labeled_included(project):
        project.records.add(_INCLUDE_LABELED_RECORD_KIND, author, is_included)


def get_healthy_image_ids(project: Project) -> set[int]:
    """Return the images that are marked healthy, or labeled with the healthy class and not marked
    otherwise.
    """
    healthy_class = get_healthy_class(project)
    labels = project.labels.get_answers() if healthy_class and is_labeled_included(project) else {}
    labeled_sample_ids = (
        sample_id
        for sample_id, label in labels.items()
        if label.name == healthy_class and not label.is_bulk_accepted
    )
    is_healthy_by_image_id = {
        sample.image_id: True for sample in project.samples.list_by_ids(labeled_sample_ids)
    }
    for image_id, health_actions in (
        AnnotationRepository(project.database).get_actions_by_image(HEALTH_ANNOTATION_KINDS).items()
    ):
        is_healthy_by_image_id[image_id] = health_actions[-1].kind == "healthy"
    return {image_id for image_id, is_healthy in is_healthy_by_image_id.items() if is_healthy}


def compute_reference_digest(project: Project) -> str:
    """Return a digest of the current training images and settings, or "" if there are too few healthy
    images.
    """
    image_keys = [
        (image_record.content_hash, image_record.plane, image_record.nucleus_hash)
        for image_record in _select_reference_images(project)
    ]
    settings = (
        encode_load_settings(get_load_settings(project)),
        get_tokens_provenance(get_reference_encoder()),
        detector.VERSION,
    )
    return build_cache_key(image_keys, settings) if len(image_keys) >= MIN_FIELD_COUNT else ""


def get_fitted_reference_digest(project: Project) -> str:
    """Return the value of `compute_reference_digest` when the detector was fitted."""
    return AnomalyReferenceRepository(project.database).get_source_digests().get(_FIELDS_PART, "")


def update_anomaly_detector(project: Project, progress: ProgressCallback = ignore_progress) -> None:
    """Refit the detector if the healthy images have changed, or delete it if there are too few."""
    repository, digest, image_records = (
        AnomalyReferenceRepository(project.database),
        compute_reference_digest(project),
        _select_reference_images(project),
    )
    if not digest:
        repository.clear()
    elif digest != get_fitted_reference_digest(project):

        def load_tokens(index: int) -> FieldTokens:
            progress("Learning what healthy fields look like", index, len(image_records))
            return open_image(project, image_records[index].id).get_tokens(
                get_reference_encoder(), store_in_cache=True
            )

        serialized = safetensors.numpy.save(
            fit_anomaly_detector(map(load_tokens, range(len(image_records)))).to_arrays()
        )
        with project.database.transaction():
            # A user may have marked another image meanwhile, and a later run may have finished first.
            if digest == compute_reference_digest(project):
                repository.clear()
                repository.save(_FIELDS_PART, digest, serialized)
        sync_normal_areas(project)


@write_service
def clear_reference(project: Project, author: str) -> None:
    """Delete the reference if too few healthy images remain to fit one."""
    with project.database.transaction():
        if not compute_reference_digest(project):
            AnomalyReferenceRepository(project.database).clear()


def sync_normal_areas(project: Project) -> None:
    """Add the areas that users marked normal to the reference, and remove those that were undone."""
    repository, annotations = (
        AnomalyReferenceRepository(project.database),
        AnnotationRepository(project.database),
    )
    digests, actions = repository.get_source_digests(), annotations.get_actions_by_image(["normal"])
    digest = (
        build_cache_key([action.action_id for image_actions in actions.values() for action in image_actions])
        if actions
        else ""
    )
    if _FIELDS_PART not in digests or digests.get(_ACCEPTED_PART, "") == digest:
        return
    anomaly_detector, patches_by_image_id = (
        _decode_detector(repository.get_serialized_arrays()[_FIELDS_PART], None),
        {},
    )
    for image_id in actions:
        tokens = open_image(project, image_id).get_tokens(get_reference_encoder(), store_in_cache=True)
        masks = [
            get_annotation_mask(annotation, tokens.visible.shape)
            for annotation in annotations.list_for_image(image_id, ["normal"])
        ]
        patches_by_image_id[str(image_id)] = anomaly_detector.extract_patches(tokens, np.any(masks, axis=0))
    with project.database.transaction():
        if repository.get_source_digests().get(_FIELDS_PART) == digests[_FIELDS_PART]:
            repository.save(_ACCEPTED_PART, digest, safetensors.numpy.save(patches_by_image_id))


def _select_reference_images(project: Project) -> list[ImageRecord]:
    """Return distinct images, since a duplicate would bias the out-of-fold threshold. Hash order is a
    stable sample.
    """
    records_by_content = {
        (image_record.content_hash, image_record.plane, image_record.nucleus_hash): image_record
        for image_record in project.samples.list_images(get_healthy_image_ids(project))
    }
    return [
        records_by_content[key]
        for key in sorted(records_by_content, key=build_cache_key)[:MAX_HEALTHY_IMAGES]
    ]


@lru_cache(maxsize=2)
def _decode_detector(fields_bytes: bytes, accepted_bytes: bytes | None) -> AnomalyDetector:
    arrays = validate_document(
        model_file.AnomalyDetector, safetensors.numpy.load(fields_bytes), "the healthy reference"
    )
    anomaly_detector = AnomalyDetector.from_arrays(arrays)
    accepted_patches = sorted(safetensors.numpy.load(accepted_bytes).items()) if accepted_bytes else []
    return replace(
        anomaly_detector,
        reference_patches=np.concatenate(
            [anomaly_detector.reference_patches, *(patches for _, patches in accepted_patches)]
        ),
    )
