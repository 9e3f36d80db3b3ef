"""One user's state on the Paint page: the loaded field, and the pixel classifier trained on all
annotations.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from cellqc.anomaly.detector import AnomalyMap
from cellqc.core.annotation_types import (
    MASK_EDIT_KINDS,
    PIXEL_ANNOTATION_KINDS,
    Annotation,
    AnnotationKind,
    PixelClassifierRecord,
)
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import (
    InsufficientLabelsError,
    InvalidParameterError,
    UnreadableImageError,
    UnusableImageError,
)
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, extract_object_masks
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.segmentation.semantic.result import Role, SemanticSegmentation
from cellqc.segmentation.trainable.clustering import cluster_patches, create_cluster_mask
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.guidance import CrossValidationScore, cross_validate_pixel_classifier
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.segmentation.trainable.training_patches import (
    TrainingPatches,
    get_training_patches_provenance,
    sample_training_patches,
)
from cellqc.services.inputs.previews import open_image
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.segmenters.annotations import (
    Point,
    create_area_annotation,
    draw_path,
    get_working_shape,
    render_annotations,
)
from cellqc.services.segmenters.anomaly_reference import load_anomaly_detector, sync_normal_areas
from cellqc.services.segmenters.classes import get_segmentation_classes
from cellqc.services.segmenters.pixel_classifiers import activate_pixel_classifier, store_pixel_classifier
from cellqc.services.writes import write_service
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.pixel_classifiers import AnomalyReferenceRepository
from cellqc.storage.project import Project


def get_undoable_kinds(tool: str) -> tuple[AnnotationKind, ...]:
    """Return the kinds of annotation that an undo reverts while `tool` is selected."""
    return (
        MASK_EDIT_KINDS
        if tool in MASK_EDIT_KINDS
        else (*PIXEL_ANNOTATION_KINDS, "normal")
        if tool == "unusual"
        else PIXEL_ANNOTATION_KINDS
    )


@dataclass(eq=False)
class LoadedField:
    """A field whose pixels and tokens stay in memory from one stroke to the next."""

    image_id: int
    cached_image: CachedImage

    @property
    def image(self) -> ImageData:
        return self.cached_image.image

    @cached_property
    def tokens(self) -> FieldTokens:
        return self.cached_image.get_tokens(get_pretrained_encoder(), store_in_cache=True)

    @cached_property
    def cluster_labels(self) -> np.ndarray:
        """The cluster labels, from 1, on the token grid."""
        return cluster_patches(self.tokens)

    @cached_property
    def smoothed_cluster_labels(self) -> np.ndarray:
        """The cluster labels at the working size, as they are displayed and clicked."""
        size = get_working_shape(self.image.shape)[::-1]
        planes = [
            cv2.resize(
                cv2.GaussianBlur((self.cluster_labels == cluster_label) * np.uint8(255), (0, 0), 0.6),
                size,
                interpolation=cv2.INTER_CUBIC,
            )
            for cluster_label in range(self.cluster_labels.max() + 1)
        ]
        return np.argmax(np.dstack(planes), axis=2).astype(np.uint8)

    @cached_property
    def cluster_masks(self) -> list[ObjectMask]:
        """One mask per cluster, at the image's full resolution."""
        size = self.image.shape[::-1]
        return extract_object_masks(
            cv2.resize(self.smoothed_cluster_labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        )


class AnnotationSession:
    """All state derives from the stored history, so other users' annotations take effect immediately."""

    def __init__(self, project: Project) -> None:
        self.project, self.annotations = project, AnnotationRepository(project.database)
        self._loaded_field: LoadedField | None = None
        self._patches_by_digest: dict[str, TrainingPatches] = {}
        self._memoized: dict[str, tuple[Any, Any]] = {}

    def load_field(self, image_id: int) -> LoadedField:
        cached_image = open_image(self.project, image_id)
        if self._loaded_field is None or (
            self._loaded_field.image_id,
            self._loaded_field.cached_image.load_settings,
        ) != (image_id, cached_image.load_settings):
            self._loaded_field = LoadedField(image_id, cached_image)
        return self._loaded_field

    def get_pixel_classifier(self) -> PaintedMap:
        """Return the pixel classifier trained on every annotation in the project."""
        training_patches, classes = (
            self._get_training_patches(),
            tuple(get_segmentation_classes(self.project).values()),
        )
        return self._memoize(
            "map",
            (list(training_patches), classes),
            lambda: fit_pixel_classifier(list(training_patches.values()), classes),
        )

    def get_annotated_image_ids(self) -> set[int]:
        return set(self.annotations.get_actions_by_image(PIXEL_ANNOTATION_KINDS))

    def can_undo(self, image_id: int, tool: str, author: str) -> bool:
        """Any user can undo a mask edit, but only its author can undo a stroke."""
        actions = self.annotations.get_actions_by_image(get_undoable_kinds(tool)).get(image_id, [])
        return any(tool in MASK_EDIT_KINDS or action.author == author for action in actions)

    def get_annotated_roles(self) -> set[Role]:
        """Return the roles of the classes that have annotations."""
        training_patches, classes = (
            self._get_training_patches().values(),
            get_segmentation_classes(self.project).values(),
        )
        return {
            segmentation_class.role
            for label_value, segmentation_class in enumerate(classes, 1)
            if any(label_value in patches.class_ids for patches in training_patches)
        }

    def get_segmentation(self, image_id: int) -> SemanticSegmentation:
        field, classifier = self.load_field(image_id), self.get_pixel_classifier()
        return self._memoize(
            "regions", (field, classifier), lambda: classifier.segment(field.image, field.tokens)
        )

    def get_label_image(self, image_id: int) -> np.ndarray:
        field = self.load_field(image_id)
        key = field, self._compute_annotation_digests().get(image_id)
        return self._memoize(
            "strokes", key, lambda: render_annotations(self.project, image_id, field.image.shape)
        )

    def get_score(self) -> CrossValidationScore | None:
        """Return the classifier's out-of-fold agreement with the annotations, holding out whole images."""
        training_patches, classes = (
            list(self._get_training_patches().values()),
            tuple(get_segmentation_classes(self.project).values()),
        )
        return self._memoize(
            "score",
            self.get_pixel_classifier(),
            lambda: cross_validate_pixel_classifier(training_patches, classes),
        )

    @property
    def is_scored(self) -> bool:
        """Whether the result of `get_score` is cached."""
        return self._memoized.get("score", [None])[0] is self.get_pixel_classifier()

    def detect_anomalies(self, image_id: int) -> AnomalyMap | None:
        """Return None until the project has an anomaly detector."""
        field, reference_digests = (
            self.load_field(image_id),
            AnomalyReferenceRepository(self.project.database).get_source_digests(),
        )

        def compute_anomalies() -> AnomalyMap | None:
            anomaly_detector = load_anomaly_detector(self.project)
            return anomaly_detector.detect_anomalies(field.tokens) if anomaly_detector else None

        return self._memoize("unusual", (field, reference_digests), compute_anomalies)

    @write_service
    def add_annotation(self, image_id: int, action_id: str, author: str, annotation: Annotation) -> None:
        self.annotations.add(image_id, action_id, author, [annotation])

    @write_service
    def label_cluster(
        self, image_id: int, action_id: str, author: str, cluster_index: int, class_id: int
    ) -> None:
        """Annotate a whole cluster. `cluster_index` indexes the field's `cluster_masks`."""
        field = self.load_field(image_id)
        cluster_label = np.setdiff1d(field.smoothed_cluster_labels, 0)[cluster_index]
        mask = create_cluster_mask(field.cluster_labels, cluster_label, get_working_shape(field.image.shape))
        self.add_annotation(image_id, action_id, author, create_area_annotation(class_id, mask))

    @write_service
    def label_anomaly(
        self, image_id: int, action_id: str, author: str, point: Point, class_id: int | None
    ) -> None:
        """Annotate the anomalous area at the (x, y) `point`. A `class_id` of None marks it normal."""
        field, anomalies = self.load_field(image_id), self.detect_anomalies(image_id)
        shape = get_working_shape(field.image.shape)
        mask = anomalies.to_mask(shape) if anomalies else np.zeros(shape, bool)
        component_labels, patch_side_px = (
            cv2.connectedComponents(mask.view(np.uint8))[1],
            shape[1] / field.tokens.visible.shape[1],
        )
        # A click on the drawn contour falls just outside the area, so allow a margin.
        click_mask = np.zeros(shape, np.uint8)
        draw_path(click_mask, np.multiply([point], shape[1] / field.image.shape[1]), patch_side_px / 2, 1)
        if not (component_label := component_labels[click_mask > 0].max(initial=0)):
            raise InvalidParameterError(
                "That area is no longer outlined as unusual. Use the brush to paint it."
            )
        component_mask = component_labels == component_label
        if class_id is not None:
            # Anomaly masks are loose, so erode this one to keep normal cells out of the training data.
            edge_distance = cv2.distanceTransform(component_mask.view(np.uint8), cv2.DIST_L2, 3)
            component_mask = edge_distance > min(0.4 * edge_distance.max(), 2 * patch_side_px)
        self.add_annotation(image_id, action_id, author, create_area_annotation(class_id, component_mask))
        sync_normal_areas(self.project)

    @write_service
    def undo_annotation(
        self, image_id: int, action_id: str, author: str, kinds: Sequence[AnnotationKind]
    ) -> None:
        """Revert the latest action of `author` on the image that has one of `kinds`."""
        with self.project.database.transaction():
            author_action_ids = [
                action.action_id
                for action in self.annotations.get_actions_by_image(kinds).get(image_id, [])
                if action.author == author
            ]
            self.annotations.undo(
                image_id, action_id, author, author_action_ids[-1] if author_action_ids else None
            )
        sync_normal_areas(self.project)

    @write_service
    def save_pixel_classifier(self, author: str, name: str = "") -> PixelClassifierRecord:
        """Store the current pixel classifier and activate it."""
        classifier = self.get_pixel_classifier()
        if not classifier.field_count:
            raise InsufficientLabelsError("Paint at least one stroke before you save a map.")
        score = self.get_score()
        classifier = replace(classifier, load_settings=get_load_settings(self.project))
        record = store_pixel_classifier(
            self.project, classifier, author, name, score.agreement if score else None
        )
        activate_pixel_classifier(self.project, record, author)
        return record

    def _compute_annotation_digests(self) -> dict[int, str]:
        """Return, by annotated image id, a digest of everything that determines its label image."""
        class_ids = list(get_segmentation_classes(self.project))
        return {
            image_id: build_cache_key(image_id, class_ids, [action.action_id for action in actions])
            for image_id, actions in sorted(
                self.annotations.get_actions_by_image(PIXEL_ANNOTATION_KINDS).items()
            )
        }

    def _get_training_patches(self) -> dict[str, TrainingPatches]:
        training_patches = {}
        for image_id, digest in self._compute_annotation_digests().items():
            # One unreadable image must not prevent training on the others.
            with suppress(UnreadableImageError, UnusableImageError):
                training_patches[digest] = self._patches_by_digest.get(digest) or self._load_training_patches(
                    image_id, digest
                )
        self._patches_by_digest = training_patches
        return training_patches

    def _load_training_patches(self, image_id: int, digest: str) -> TrainingPatches:
        if self._loaded_field and self._loaded_field.image_id == image_id:
            return sample_training_patches(self._loaded_field.tokens, self.get_label_image(image_id))
        cached_image = open_image(self.project, image_id)

        def compute_serialized_patches() -> bytes:
            tokens = cached_image.get_tokens(get_pretrained_encoder(), store_in_cache=True)
            return sample_training_patches(
                tokens, render_annotations(self.project, image_id, tokens.shape)
            ).to_bytes()

        return TrainingPatches.from_bytes(
            cached_image.get_or_compute(
                compute_serialized_patches, "lesson", get_training_patches_provenance(), digest
            )
        )

    def _memoize(self, name: str, key: Any, compute: Any) -> Any:
        """Return the cached value of `name`, calling `compute` only when `key` has changed."""
        if name not in self._memoized or self._memoized[name][0] != key:
            self._memoized[name] = key, compute()
        return self._memoized[name][1]
