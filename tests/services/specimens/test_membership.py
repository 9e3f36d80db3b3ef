"""Stored specimen membership, on synthetic scenes."""

import cv2
import numpy as np
import pytest

from cellqc.core.errors import InvalidParameterError
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.specimen_corrections import (
    attach_field,
    detach_field,
    list_attachment_targets,
    list_corrections,
    undo_correction,
)
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.images import get_image_names
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.specimens.membership import (
    get_indexed_layouts,
    get_mosaic,
    get_specimen_ids,
    list_mosaics,
)
from cellqc.services.specimens.previews import decode_jpeg, load_mosaic_preview

# The scene and the left edge of each field. Only "oak" overlaps both "ash" and "elm".
FIELDS = {"ash": (0, 0), "oak": (0, 200), "elm": (0, 400), "fig": (1, 0), "yew": (1, 200), "bay": (2, 0)}


def generate_scene(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(240, 720)), (0, 0), 2)
    return np.clip(128 + 30 * noise / noise.std(), 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fields")
    for name, (seed, left) in FIELDS.items():
        cv2.imwrite(str(directory / f"{name}.png"), generate_scene(seed)[:, left : left + 320])
    cv2.imwrite(str(directory / "crop.png"), generate_scene(0)[:64, :64])
    return directory


@pytest.fixture
def project():
    return create_project_from_template(get_template("crystallisation"), "Ada")


def get_offsets_by_name(project):
    """The x offset of each member, for each mosaic."""
    names = get_image_names(project)
    mosaics = [
        {names[member][:-4]: x for member, (x, _) in zip(layout.members, layout.offsets, strict=True)}
        for layout in list_mosaics(project)
    ]
    return sorted(mosaics, key=min)


EXPECTED_OFFSETS = [{"ash": 0, "oak": 200, "elm": 400}, {"fig": 0, "yew": 200}]


@pytest.mark.parametrize("seed", range(3))
def test_update_specimens_does_not_depend_on_order_or_batches(project, image_directory, seed):
    paths = np.random.default_rng(seed).permutation(sorted(image_directory.iterdir()))
    for index, chunk in enumerate(np.array_split(paths, 1 + 3 * seed)):
        if index % 2:
            classify_batch(project, batch=create_batch(project, "Batch", "Ada").id, paths=list(chunk))
        else:
            import_images(project, paths=list(chunk), author="Ada", with_labels=False)
    assert get_offsets_by_name(project) == EXPECTED_OFFSETS
    assert len(set(get_specimen_ids(project, get_image_names(project)).values())) == 4


def test_get_indexed_layouts_restricts_a_mosaic_to_the_given_images(project, image_directory):
    import_images(project, paths=[image_directory], author="Ada", with_labels=False)
    ids = {name[:-4]: image_id for image_id, name in get_image_names(project).items()}
    layouts = get_indexed_layouts(project, [ids["elm"], None, ids["crop"], ids["oak"]])
    assert [dict(zip(layout.members, layout.offsets, strict=True)) for layout in layouts] == [
        {0: (200, 0), 3: (0, 0)},
        {2: (0, 0)},
    ]


def test_load_mosaic_preview_shows_the_scene_and_locates_its_fields(project, image_directory):
    import_images(project, paths=[image_directory], author="Ada", with_labels=False)
    preview = load_mosaic_preview(project, max(list_mosaics(project), key=lambda layout: layout.shape), 360)
    assert sorted(preview.rectangles.values()) == [(x, 0, 160, 120) for x in (0, 100, 200)]
    expected = cv2.resize(generate_scene(0), (360, 120), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(decode_jpeg(preview.jpeg)[..., 0].ravel(), expected.ravel())[0, 1] > 0.95


def test_corrections_change_membership_and_can_be_undone_by_anyone(project, image_directory):
    import_images(project, paths=[image_directory], author="Ada", with_labels=False)
    ids = {name[:-4]: image_id for image_id, name in get_image_names(project).items()}
    detach_field(project, ids["ash"], "Ada")
    assert get_offsets_by_name(project) == [{"oak": 0, "elm": 200}, EXPECTED_OFFSETS[1]]
    assert next(iter(list_attachment_targets(project, ids["ash"]).items())) == (ids["elm"], 2)
    # "elm" does not overlap "ash", so the attachment must use the overlap with "oak".
    attach_field(project, ids["ash"], ids["elm"], "Ben")
    assert get_offsets_by_name(project) == EXPECTED_OFFSETS
    attach_field(project, ids["bay"], ids["fig"], "Ben")
    assert not get_mosaic(project, ids["bay"]).is_registered
    for correction in project.specimens.list_corrections():
        undo_correction(project, correction.id, "Cy")
    assert get_offsets_by_name(project) == EXPECTED_OFFSETS
    assert [
        (entry.kind, entry.author, entry.undone_by) for entry in list_corrections(project, ids["oak"])
    ] == [
        ("attach", "Ben", "Cy"),
        ("detach", "Ada", "Cy"),
    ]
    with pytest.raises(InvalidParameterError, match="128 pixels"):
        attach_field(project, ids["crop"], ids["ash"], "Ada")
    with pytest.raises(InvalidParameterError, match="not in a mosaic"):
        detach_field(project, ids["bay"], "Ada")


def test_update_specimens_keeps_a_detached_field_out_of_a_later_mosaic(project, image_directory):
    import_images(project, paths=[image_directory / f"{name}.png" for name in ("ash", "oak")], author="Ada")
    detach_field(project, max(get_image_names(project)), "Ada")
    import_images(project, paths=[image_directory / "elm.png"], author="Ada")
    assert list_mosaics(project) == []
