"""Selection of the image to annotate: the initial one, and the most informative one."""

from collections.abc import Iterator
from contextlib import suppress

from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.core.errors import UnreadableImageError, UnusableImageError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import FieldMeasurements
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.segmentation.trainable.guidance import compute_field_uncertainties
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.services.inputs.previews import open_image
from cellqc.services.jobs import is_grading
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.project import Project

# Each candidate is encoded, and its tokens take 8 MB of cache.
MAX_CANDIDATE_IMAGES = 16
# Candidates come from the newest images, which are the most similar to future ones.
RECENT_IMAGE_COUNT = 2000
_MIN_MEASURED_IMAGES = 9


def get_recent_image_ids(project: Project) -> list[int]:
    """Return the ids of the newest images and of all annotated ones, oldest first."""
    annotations = AnnotationRepository(project.database)
    return sorted(
        {
            *annotations.list_newest_image_ids(RECENT_IMAGE_COUNT),
            *annotations.get_actions_by_image(PIXEL_ANNOTATION_KINDS),
        }
    )


def is_awaiting_first_images(project: Project) -> bool:
    """Return whether the first batch is still running, with too few measured images to choose among."""
    is_first_batch = is_grading(project) and len(project.results.list_batches()) == 1
    return (
        is_first_batch
        and len(project.measurements.get_by_image(get_recent_image_ids(project))) < _MIN_MEASURED_IMAGES
    )


def select_initial_image(project: Project) -> int:
    """Return an image id, preferring an unannotated image with background, cells and some differentiation."""
    image_ids, actions_by_image_id = (
        get_recent_image_ids(project),
        AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS),
    )
    measurements_by_image_id = project.measurements.get_by_image(image_ids)

    def get_sort_key(image_id: int) -> tuple[bool, float]:
        measurements = measurements_by_image_id.get(image_id, FieldMeasurements())
        return image_id in actions_by_image_id, abs((measurements.confluence or 0) - 0.5) + abs(
            (measurements.differentiated or 0) - 0.25
        )

    return min(image_ids, key=get_sort_key)


def load_candidate_tokens(
    project: Project, excluded_image_id: int | None = None, progress: ProgressCallback = ignore_progress
) -> Iterator[tuple[int, FieldTokens]]:
    """Yield the id and tokens of unannotated images: uncertain segmentations first, then in content hash
    order.
    """
    image_records = project.samples.list_images(get_recent_image_ids(project))
    actions_by_image_id = AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS)
    excluded_contents = {
        (record.content_hash, record.plane)
        for record in image_records
        if record.id in actions_by_image_id or record.id == excluded_image_id
    }
    unannotated_records = {
        (record.content_hash, record.plane): record
        for record in image_records
        if (record.content_hash, record.plane) not in excluded_contents
    }.values()
    uncertain_ids = {
        image_id
        for image_id, measurements in project.measurements.get_by_image(
            record.id for record in unannotated_records
        ).items()
        if measurements.unsure
    }
    candidates = sorted(
        unannotated_records, key=lambda record: (record.id not in uncertain_ids, record.content_hash)
    )[:MAX_CANDIDATE_IMAGES]
    for index, candidate in enumerate(candidates):
        progress("Reading fields", index, len(candidates))
        with suppress(UnreadableImageError, UnusableImageError):
            yield (
                candidate.id,
                open_image(project, candidate.id).get_tokens(get_pretrained_encoder(), store_in_cache=True),
            )


def select_most_uncertain_image(
    project: Project, classifier: PaintedMap, excluded_image_id: int | None = None
) -> int | None:
    """Return the id of the unannotated image that `classifier` is least certain of, or None if there is
    none.
    """
    uncertainties = {
        image_id: compute_field_uncertainties(classifier, [tokens])[0]
        for image_id, tokens in load_candidate_tokens(project, excluded_image_id)
    }
    return max(uncertainties, key=uncertainties.__getitem__, default=None)
