"""The colony demo's culture fields, and the annotations that train its pixel classifier."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion

from cellqc.core.annotation_types import Annotation
from cellqc.core.progress import ProgressCallback
from cellqc.demo.synthetic.cultures import (
    BACKGROUND,
    CLASS_NAMES,
    COLONY,
    DIFFERENTIATED,
    FEEDER,
    CultureField,
    generate_culture_field,
)
from cellqc.demo.synthetic.demos import generate_colony_close_up
from cellqc.demo.tokens import get_demo_title
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.services.annotation.session import AnnotationSession
from cellqc.services.placement.layouts import apply_layout, read_layout
from cellqc.services.segmenters.annotations import create_area_annotation, create_brush_annotation
from cellqc.services.segmenters.anomaly_reference import (
    mark_healthy,
    set_labeled_included,
    update_anomaly_detector,
)
from cellqc.services.segmenters.classes import add_segmentation_class
from cellqc.storage.project import Project

PIXEL_CLASSIFIER_NAME = "Synthetic demo map"
# The fraction of the field that colonies cover, and the fraction of their area that is differentiated.
_FRACTIONS_BY_WELL = {
    "A1": (0.45, 0.2),
    "A2": (0.4, 0.0),
    "A3": (0.5, 0.45),
    "A4": (0.35, 0.04),
    "B1": (0.55, 0.0),
    "B2": (0.45, 0.18),
    "B3": (0.3, 0.0),
    "B4": (0.6, 0.6),
    "C1": (0.4, 0.0),
    "C2": (0.5, 0.22),
    "C3": (0.65, 0.0),
    "C4": (0.35, 0.0),
}
# The grades and seeds of the labeled close-ups that are also annotated.
ANNOTATED_CLOSE_UPS = (("bad", 0), ("good", 1), ("bad", 2), ("semigood", 3))
_PLATE_NAME = "Plate 3"
_LINE_AND_PASSAGE_BY_ROW = {"A": "SYN-3,8", "B": "SYN-2,31", "C": "SYN-1,13"}
_ANNOTATED_WELLS, _HEALTHY_WELLS = ("A3", "B2", "B4"), ("A2", "B1", "B3", "C1", "C3", "C4")
_STROKES_PER_CLASS, _BRUSH_RADIUS_PX, _MAX_HALF_LENGTH_PX = 3, 7, 45


@dataclass(frozen=True)
class DemoField:
    """The parameters of one synthetic field. `name` is the path of its file within the batch."""

    name: str
    seed: int
    confluence: float
    differentiated_fraction: float

    @property
    def key(self) -> str:
        """The key of the field's bundled tokens. Unlike `name`, it does not depend on the date."""
        return f"{self.seed}-{self.confluence}-{self.differentiated_fraction}"

    @property
    def well(self) -> str:
        return PurePosixPath(self.name).stem.rpartition("_")[2]

    def generate(self) -> CultureField:
        return generate_culture_field(
            self.seed, confluence=self.confluence, differentiated_fraction=self.differentiated_fraction
        )

    def write_image(self, directory: Path) -> None:
        save_synthetic_image(directory / self.name, self.generate().pixels, get_demo_title(self.key))


def list_plate_fields() -> list[DemoField]:
    return [
        DemoField(f"{_PLATE_NAME}/synthetic_well_{well}.png", 500 + seed, *fractions)
        for seed, (well, fractions) in enumerate(_FRACTIONS_BY_WELL.items())
    ]


def assign_cell_lines(project: Project, author: str) -> None:
    """Assign one cell line to each row of the plate."""
    rows = [
        f"{_PLATE_NAME},{well},{_LINE_AND_PASSAGE_BY_ROW[well[0]]},{author}" for well in _FRACTIONS_BY_WELL
    ]
    table = "\n".join(["plate,well,line,passage,operator", *rows]).encode()
    apply_layout(project, read_layout(project, "Synthetic plate layout.csv", table), author)


def annotate_close_up(project: Project, name: str, grade: str, seed: int, author: str) -> None:
    """Annotate a labeled close-up from its ground truth.

    Without such annotations, the pixel classifier would segment all close-ups badly.
    """
    image_id, session = (
        next(image_record.id for image_record in project.samples.list_images() if image_record.name == name),
        AnnotationSession(project),
    )
    class_labels, patch_scores = (
        generate_colony_close_up(grade, seed).class_labels,
        load_pretrained_segmenter().predict_log_probabilities(session.load_field(image_id).tokens),
    )
    # Feeders are the pixels away from the colony that the pretrained segmenter classifies as other cells.
    other_cell_mask = (
        cv2.resize((patch_scores.argmax(axis=2) == 2).view(np.uint8), class_labels.shape[::-1]) > 0
    )
    masks = {
        COLONY: binary_erosion(class_labels == COLONY, iterations=_BRUSH_RADIUS_PX),
        DIFFERENTIATED: binary_erosion(class_labels == DIFFERENTIATED, iterations=_BRUSH_RADIUS_PX - 2),
        FEEDER: other_cell_mask & ~binary_dilation(class_labels, iterations=_BRUSH_RADIUS_PX + 2),
    }
    strokes = [
        create_area_annotation(
            add_segmentation_class(project, CLASS_NAMES[class_label - 1], author=author), mask
        )
        for class_label, mask in masks.items()
    ]
    session.annotations.add(image_id, f"demo-{grade}-{seed}", author, strokes)


def annotate_plate(project: Project, author: str, progress: ProgressCallback) -> None:
    """Annotate three fields from their ground truth, save the pixel classifier, and mark six fields as
    healthy.
    """
    id_by_name, session = (
        {image_record.name: image_record.id for image_record in project.samples.list_images()},
        AnnotationSession(project),
    )
    progress("Painting the demo's map", 0, 1)
    for field in list_plate_fields():
        image_id = id_by_name[field.name]
        if field.well in _HEALTHY_WELLS:
            mark_healthy(project, image_id, True, f"demo-healthy-{field.key}", author)
        if field.well in _ANNOTATED_WELLS:
            class_labels = (generated_field := field.generate()).class_labels
            for class_label in (BACKGROUND, COLONY, DIFFERENTIATED):
                class_id = add_segmentation_class(project, CLASS_NAMES[class_label - 1], author=author)
                strokes = _make_interior_strokes(class_labels == class_label, class_id)
                session.annotations.add(image_id, f"demo-{field.key}-{class_label}", author, strokes)
            edge_strokes = _make_edge_strokes(
                class_labels, add_segmentation_class(project, CLASS_NAMES[COLONY - 1], author=author)
            )
            session.annotations.add(image_id, f"demo-{field.key}-rim", author, edge_strokes)
            debris_strokes = _make_debris_strokes(
                generated_field, add_segmentation_class(project, CLASS_NAMES[BACKGROUND - 1], author=author)
            )
            session.annotations.add(image_id, f"demo-{field.key}-specks", author, debris_strokes)
    session.save_pixel_classifier(author, PIXEL_CLASSIFIER_NAME)
    # The labeled images are close-ups of single colonies, which would distort the reference for healthy
    # fields.
    set_labeled_included(project, False, author)
    update_anomaly_detector(project, progress)


def _make_interior_strokes(mask: np.ndarray, class_id: int) -> list[Annotation]:
    """Return a few short, curved strokes, each well inside `mask`."""
    edge_distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    strokes, curve_parameter = [], np.linspace(-1, 1, 9)
    for stroke_index in range(_STROKES_PER_CLASS):
        _, max_distance, _, center = cv2.minMaxLoc(edge_distance)
        if (half_length := min(0.9 * (max_distance - _BRUSH_RADIUS_PX), _MAX_HALF_LENGTH_PX)) <= 0:
            break
        curve = half_length * (curve_parameter + 0.3j * np.sin(3 * curve_parameter)) * np.exp(
            1j * (stroke_index + class_id)
        ) + complex(*center)
        strokes.append(
            create_brush_annotation(
                class_id, [(round(point.real), round(point.imag)) for point in curve], _BRUSH_RADIUS_PX
            )
        )
        cv2.circle(edge_distance, center, 3 * _MAX_HALF_LENGTH_PX, (0,), -1)
    return strokes


def _make_edge_strokes(class_labels: np.ndarray, class_id: int) -> list[Annotation]:
    """Return strokes just inside healthy colony edges, which would otherwise be classified as
    differentiated.
    """
    background_distance, differentiated_distance = (
        cv2.distanceTransform((class_labels != class_label).view(np.uint8), cv2.DIST_L2, 3)
        for class_label in (BACKGROUND, DIFFERENTIATED)
    )
    segments = []
    for contour in cv2.findContours(
        (background_distance > 1.5 * _BRUSH_RADIUS_PX).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
    )[0]:
        for start in range(0, len(contour) - 3 * _MAX_HALF_LENGTH_PX, 5 * _MAX_HALF_LENGTH_PX):
            x, y = (segment := contour[start : start + 3 * _MAX_HALF_LENGTH_PX : 8, 0]).T
            if (
                differentiated_distance[y, x].min() > 4 * _BRUSH_RADIUS_PX
                and background_distance[y, x].max() < 2 * _BRUSH_RADIUS_PX
            ):
                segments.append(segment.tolist())
    return [
        create_brush_annotation(class_id, segment, _BRUSH_RADIUS_PX / 2)
        for segment in segments[:_STROKES_PER_CLASS]
    ]


def _make_debris_strokes(generated_field: CultureField, class_id: int) -> list[Annotation]:
    """Return a one-point stroke on each of the highest-contrast debris particles, so that they are not
    classified as cells.
    """
    contrast = cv2.blur(
        cv2.absdiff(generated_field.pixels, cv2.medianBlur(generated_field.pixels, 41)), (11, 11)
    )
    contrast *= binary_erosion(
        generated_field.class_labels == BACKGROUND, iterations=4 * _BRUSH_RADIUS_PX, border_value=1
    )
    strokes = []
    for _ in range(2 * _STROKES_PER_CLASS):
        strokes.append(
            create_brush_annotation(class_id, [point := cv2.minMaxLoc(contrast)[3]], 1.5 * _BRUSH_RADIUS_PX)
        )
        cv2.circle(contrast, point, 4 * _BRUSH_RADIUS_PX, (0,), -1)
    return strokes
