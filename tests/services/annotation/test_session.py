import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from cellqc.anomaly.detector import get_reference_encoder
from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.core.errors import IncompatibleModelError, InsufficientLabelsError, InvalidParameterError
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.services.annotation.field_selection import select_most_uncertain_image
from cellqc.services.annotation.label_images import export_annotations, import_annotations
from cellqc.services.annotation.session import AnnotationSession
from cellqc.services.segmenters import pixel_classifiers
from cellqc.services.segmenters.annotations import create_brush_annotation, render_annotations
from cellqc.services.segmenters.anomaly_reference import (
    get_healthy_image_ids,
    load_anomaly_detector,
    mark_healthy,
    update_anomaly_detector,
)
from cellqc.services.segmenters.classes import (
    add_segmentation_class,
    get_segmentation_classes,
    remove_segmentation_class,
    update_segmentation_class,
)
from cellqc.storage.archive import export_project, restore_project
from cellqc.storage.pixel_classifiers import PixelClassifierRepository
from cellqc.storage.workspace import Workspace
from tests.annotation_project import (
    BACKGROUND,
    COLONY,
    DIFFERENTIATED,
    FEEDERS,
    FIELDS_BY_WELL,
    create_plate_project,
    find_innermost_point,
)

SHAPE = (600, 800)


@pytest.fixture
def session_with_two_images(workspace_path, tmp_path):
    project, image_ids = create_plate_project(tmp_path / "plate", ["A3", "B4"])
    return AnnotationSession(project), image_ids["A3"], image_ids["B4"]


def annotate_point(session, image_id, action_id, class_id, point=(100, 100), author="Ada", radius=20):
    session.add_annotation(image_id, action_id, author, create_brush_annotation(class_id, [point], radius))


def annotate_from_ground_truth(session, image_id, well):
    true_labels = FIELDS_BY_WELL[well].generate().class_labels
    for class_id in (COLONY, DIFFERENTIATED):
        annotate_point(
            session,
            image_id,
            f"{well}-{class_id}",
            class_id,
            find_innermost_point(true_labels == class_id),
            radius=35,
        )


def test_add_annotation_covers_pixels_within_radius(session_with_two_images):
    session, image_id, _ = session_with_two_images
    session.add_annotation(image_id, "a", "Ada", create_brush_annotation(COLONY, [(100, 50), (300, 50)], 12))
    y, x = np.indices(SHAPE) + 0.5
    distance = np.hypot(x - np.clip(x, 100, 300), y - 50)
    label_image = session.get_label_image(image_id)
    assert (label_image[distance < 11] == COLONY).all() and not label_image[distance > 13.5].any()


def test_undo_annotation_reverts_only_own_actions_and_is_idempotent(session_with_two_images):
    session, image_id, _ = session_with_two_images
    for _ in range(2):
        session.undo_annotation(image_id, "too early", "Ada", PIXEL_ANNOTATION_KINDS)
        annotate_point(session, image_id, "first", COLONY)
        annotate_point(session, image_id, "second", BACKGROUND, (200, 100))
        annotate_point(session, image_id, "Bo's", FEEDERS, (300, 100), "Bo")
        annotate_point(session, image_id, "rubbed", None, (300, 100), "Bo", radius=5)
        session.undo_annotation(image_id, "undo", "Ada", PIXEL_ANNOTATION_KINDS)
    assert session.get_label_image(image_id)[100, [100, 200, 300, 310]].tolist() == [COLONY, 0, 0, FEEDERS]
    assert [
        action.author for action in session.annotations.get_actions_by_image(PIXEL_ANNOTATION_KINDS)[image_id]
    ] == ["Ada", "Bo", "Bo"]


def test_get_segmentation_uses_annotations_from_other_images_and_sessions(session_with_two_images):
    session, image_id, other_image_id = session_with_two_images
    other_session = AnnotationSession(session.project)
    assert other_session.get_segmentation(other_image_id).differentiated_fraction is None
    with pytest.raises(InsufficientLabelsError):
        session.save_pixel_classifier("Ada")
    annotate_from_ground_truth(session, image_id, "A3")
    assert other_session.get_segmentation(other_image_id).differentiated_fraction == pytest.approx(
        FIELDS_BY_WELL["B4"].differentiated_fraction, abs=0.15
    )
    assert (
        session.get_score() is None
        and select_most_uncertain_image(session.project, session.get_pixel_classifier()) == other_image_id
    )
    annotate_from_ground_truth(session, other_image_id, "B4")
    assert not session.is_scored and session.get_score().agreement > 0.9 and session.is_scored
    assert select_most_uncertain_image(session.project, session.get_pixel_classifier()) is None


def test_label_cluster_annotates_inside_cluster_mask(session_with_two_images):
    session, image_id, _ = session_with_two_images
    for cluster_index, cluster_mask in enumerate(session.load_field(image_id).cluster_masks):
        session.label_cluster(image_id, f"kind {cluster_index}", "Ada", cluster_index, cluster_index + 1)
        annotated_mask = session.get_label_image(image_id) == cluster_index + 1
        assert annotated_mask[cluster_mask.box][cluster_mask.mask].sum() > 0.98 * annotated_mask.sum() > 0


def test_get_label_image_follows_renamed_removed_and_restored_classes(session_with_two_images):
    session, image_id, _ = session_with_two_images
    project = session.project
    annotate_point(session, image_id, "a", FEEDERS)
    annotate_point(session, image_id, "b", COLONY, (200, 100))
    update_segmentation_class(project, FEEDERS, " MEFs ", "feeder", author="Ada")
    remove_segmentation_class(project, COLONY, author="Ada")
    assert session.get_label_image(image_id)[100, [100, 200]].tolist() == [3, 0]
    assert (
        add_segmentation_class(project, "Colony", author="Ada")
        == add_segmentation_class(project, "COLONY", author="Ada")
        == COLONY
    )
    assert session.get_label_image(image_id)[100, [100, 200]].tolist() == [FEEDERS, COLONY]
    debris_class_id = add_segmentation_class(project, "debris", author="Ada")
    assert get_segmentation_classes(project)[debris_class_id].role == "ground"
    for invalid_name in ("mefs", " "):
        with pytest.raises(InvalidParameterError):
            update_segmentation_class(project, BACKGROUND, invalid_name, "ground", author="Ada")


def test_save_pixel_classifier_creates_versions_that_round_trip_through_files(session_with_two_images):
    session, image_id, other_image_id = session_with_two_images
    project = session.project
    annotate_from_ground_truth(session, image_id, "A3")
    assert (
        pixel_classifiers.load_active_segmenter(project).provenance == load_pretrained_segmenter().provenance
    )
    first_version = session.save_pixel_classifier("Ada")
    assert AnnotationSession(project).save_pixel_classifier("Bo") == first_version
    annotate_from_ground_truth(session, other_image_id, "B4")
    pixel_classifiers.rename_pixel_classifier(project, first_version.name, "Our line", author="Ada")
    second_version = session.save_pixel_classifier("Ada")
    assert (second_version.name, second_version.version, second_version.field_count) == ("Our line", 2, 2)
    assert (
        pixel_classifiers.load_active_segmenter(project).provenance
        == session.get_pixel_classifier().provenance
    )
    other_project = Workspace().create_project("Other")
    file_bytes = pixel_classifiers.export_pixel_classifier(project, second_version)
    imported = pixel_classifiers.import_pixel_classifier(other_project, file_bytes, "x.cellqcmap", "Bo")
    assert (
        pixel_classifiers.import_pixel_classifier(other_project, file_bytes, "y", "Bo") == imported
        and imported.title == second_version.title
    )
    assert (
        pixel_classifiers.load_active_segmenter(other_project).provenance
        == load_pretrained_segmenter().provenance
    )
    pixel_classifiers.activate_pixel_classifier(other_project, imported, "Bo")
    assert (
        pixel_classifiers.load_active_segmenter(other_project).provenance
        == pixel_classifiers.load_active_segmenter(project).provenance
    )
    assert (
        pixel_classifiers.import_pixel_classifier(project, file_bytes, "x", "Bo").name != second_version.name
    )
    assert session.save_pixel_classifier("Ada") == second_version
    with pytest.raises(IncompatibleModelError):
        pixel_classifiers.import_pixel_classifier(other_project, file_bytes[:500], "cut", "Bo")


def test_import_annotations_matches_exported_classes_by_name(session_with_two_images, tmp_path):
    session, image_id, other_image_id = session_with_two_images
    project = session.project
    annotate_point(
        session, image_id, "a", add_segmentation_class(project, "rosette", "differentiated", author="Ada")
    )
    annotate_point(session, other_image_id, "b", FEEDERS)
    (tmp_path / "strokes.zip").write_bytes(export_annotations(project))
    with zipfile.ZipFile(tmp_path / "strokes.zip") as archive:
        exported_labels = np.asarray(Image.open(io.BytesIO(archive.read(FIELDS_BY_WELL["A3"].name))))
    assert np.array_equal(exported_labels, session.get_label_image(image_id))
    other_project, image_ids = create_plate_project(tmp_path / "again", ["A3"], name="Second")
    remove_segmentation_class(other_project, BACKGROUND, author="Ada")
    for _ in range(2):
        result = import_annotations(other_project, tmp_path / "strokes.zip", "Bo")
    assert (len(result.image_names), len(result.problems)) == (1, 1)
    assert (
        len(
            AnnotationSession(other_project).annotations.get_actions_by_image(PIXEL_ANNOTATION_KINDS)[
                image_ids["A3"]
            ]
        )
        == 1
    )
    assert np.array_equal(
        render_annotations(other_project, image_ids["A3"], SHAPE) == 4, exported_labels == 5
    )
    assert list(get_segmentation_classes(other_project).values())[3].name == "rosette"


def test_import_annotations_matches_images_and_reports_invalid_files(session_with_two_images, tmp_path):
    session, image_id, other_image_id = session_with_two_images
    directory, labels = tmp_path / "labels", np.full(SHAPE, COLONY, np.uint8)
    directory.mkdir()
    Image.fromarray(labels).save(directory / "SYNTHETIC_well_A3_Labels.png")
    Image.fromarray(labels[:50]).save(directory / "synthetic_well_B4.png")
    result = import_annotations(session.project, directory, "Ada")
    assert (result.image_names, len(result.problems)) == ([FIELDS_BY_WELL["A3"].name], 1)
    Image.fromarray(labels).save(tmp_path / "Labels.png")
    import_annotations(session.project, tmp_path / "Labels.png", "Ada", current_image_id=other_image_id)
    assert session.get_label_image(image_id).all() and session.get_label_image(other_image_id).all()


def test_label_anomaly_updates_detector_and_survives_project_export(workspace_path, tmp_path):
    healthy_wells = ["A2", "B1", "B3", "C1", "C3"]
    project, image_ids = create_plate_project(tmp_path / "plate", [*healthy_wells, "A1"])
    session, anomalous_image_id = AnnotationSession(project), image_ids["A1"]
    project.labels.add(
        {
            project.samples.list_for_image(image_id)[0].id: "good"
            for image_id in (image_ids["A2"], anomalous_image_id)
        },
        "Ada",
    )
    mark_healthy(project, anomalous_image_id, False, "no", "Ada")
    update_anomaly_detector(project)
    assert (
        get_healthy_image_ids(project) == {image_ids["A2"]}
        and session.detect_anomalies(anomalous_image_id) is None
    )
    for well in healthy_wells[1:]:
        mark_healthy(project, image_ids[well], True, well, "Ada")
    update_anomaly_detector(project)
    differentiated_mask, anomalies = (
        FIELDS_BY_WELL["A1"].generate().class_labels == DIFFERENTIATED,
        session.detect_anomalies(anomalous_image_id),
    )
    assert (
        anomalies.to_mask()[differentiated_mask].mean() > 0.5
        and not session.detect_anomalies(image_ids["B1"]).anomalous_fraction
    )
    point = find_innermost_point(differentiated_mask)
    session.label_anomaly(anomalous_image_id, "normal", "Ada", point, None)
    assert not session.detect_anomalies(anomalous_image_id).to_mask()[int(point[1]), int(point[0])]
    session.undo_annotation(anomalous_image_id, "undo", "Ada", ["normal"])
    assert session.detect_anomalies(anomalous_image_id).anomalous_fraction == anomalies.anomalous_fraction
    session.label_anomaly(anomalous_image_id, "named", "Ada", point, DIFFERENTIATED)
    assert differentiated_mask[session.get_label_image(anomalous_image_id) == DIFFERENTIATED].mean() > 0.8
    session.save_pixel_classifier("Ada")
    export_project(project, tmp_path / "project.zip")
    restored_project = restore_project(Workspace(), tmp_path / "project.zip")
    encoder = get_reference_encoder()
    assert load_anomaly_detector(restored_project).get_provenance(encoder) == load_anomaly_detector(
        project
    ).get_provenance(encoder)
    assert (
        PixelClassifierRepository(restored_project.database).get_active()
        == PixelClassifierRepository(project.database).get_active()
    )
    assert (
        AnnotationSession(restored_project).get_pixel_classifier().provenance
        == pixel_classifiers.load_active_segmenter(restored_project).provenance
    )
