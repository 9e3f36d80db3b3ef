import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.core.errors import InvalidParameterError
from cellqc.io.region import ObjectMask
from cellqc.services.annotation.mask_editing import edit_masks, undo_mask_edit
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.segmenters.edited_masks import apply_mask_edit, get_edited_masks
from tests.annotation_project import create_plate_project, find_innermost_point


def create_disk_mask(x, y, radius):
    rows, columns = np.indices((2 * radius + 1,) * 2) - radius
    return ObjectMask(y - radius, x - radius, np.hypot(rows, columns) <= radius)


def count_coverage(object_masks):
    counts = np.zeros((300, 300), int)
    for object_mask in object_masks:
        counts[object_mask.box] += object_mask.mask
    return counts


def find_interior_point(object_mask):
    return np.add(find_innermost_point(object_mask.mask), (object_mask.left, object_mask.top)).tolist()


@given(st.floats(0, np.pi), st.integers(15, 60), st.floats(-0.5, 0.5))
def test_apply_mask_edit_split_preserves_pixels_and_join_inverts_it(angle, radius, offset):
    object_masks = [create_disk_mask(150, 150, radius), create_disk_mask(20, 20, 10)]
    direction = np.array([np.cos(angle), np.sin(angle)])
    midpoint = 150 + offset * radius * direction[::-1] * (1, -1)
    parts = apply_mask_edit(object_masks, "split", [midpoint - 80 * direction, midpoint + 80 * direction])
    assert len(parts) == 3 and np.array_equal(count_coverage(parts), count_coverage(object_masks))
    joined_masks = apply_mask_edit(parts, "join", [find_interior_point(part) for part in parts[:2]])
    assert [object_mask.to_bytes() for object_mask in joined_masks] == [
        object_mask.to_bytes() for object_mask in object_masks
    ]


@pytest.mark.parametrize(
    ("operation", "points"),
    [("split", [(100, 150), (150, 150)]), ("join", [(150, 150), (160, 150)]), ("delete", [(5, 5)])],
)
def test_apply_mask_edit_rejects_edit_without_effect(operation, points):
    with pytest.raises(InvalidParameterError):
        apply_mask_edit([create_disk_mask(150, 150, 30)], operation, points)


def test_edit_masks_updates_measurements_and_samples_and_undo_restores_labels(workspace_path, tmp_path):
    project, image_ids = create_plate_project(tmp_path / "plate", ["B3"], object_segmenter="colonies")
    image_id = image_ids["B3"]
    original_masks = MeasurementService(project).get_object_masks(image_id)
    samples = project.samples.add_objects(image_id, "colonies", [mask.to_bytes() for mask in original_masks])
    project.labels.add({samples[0].id: "bad", samples[1].id: "good"}, "Ada")

    def get_object_labels():
        labels_by_sample_id = project.labels.get_human_labels()
        return [
            (sample.object_number, labels_by_sample_id[sample.id].name)
            for sample in project.samples.list_for_image(image_id, "colonies")
            if sample.id in labels_by_sample_id
        ]

    for _ in range(2):
        edit_masks(project, image_id, "gone", "Ada", "delete", [find_interior_point(original_masks[0])])
    assert project.measurements.get_by_image()[image_id].colonies == len(original_masks) - 1
    assert get_object_labels() == [(1, "good")]
    for _ in range(2):
        undo_mask_edit(project, image_id, "back", "Bo")
    assert get_edited_masks(project, image_id) is None
    assert project.measurements.get_by_image()[image_id].colonies == len(original_masks)
    assert project.samples.list_for_image(image_id, "colonies") == samples and get_object_labels() == [
        (1, "bad"),
        (2, "good"),
    ]
