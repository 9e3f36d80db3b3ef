import numpy as np
import pytest
from skimage.filters import difference_of_gaussians

from cellqc.demo.synthetic.cultures import BACKGROUND, COLONY, DIFFERENTIATED, FEEDER, generate_culture_field

SHAPE = (150, 200)


@pytest.mark.parametrize(("confluence", "differentiated_fraction"), [(0, 0), (0.3, 0), (0.6, 0.25), (1, 1)])
def test_generate_culture_field_has_requested_area_fractions(confluence, differentiated_fraction):
    class_labels = generate_culture_field(
        0, SHAPE, confluence=confluence, differentiated_fraction=differentiated_fraction
    ).class_labels
    assert (class_labels != BACKGROUND).mean() == pytest.approx(confluence, abs=0.01)
    assert (class_labels == DIFFERENTIATED).mean() == pytest.approx(
        confluence * differentiated_fraction, abs=0.01
    )


def test_generate_culture_field_grows_same_colonies_for_fixed_seed():
    early_labels, late_labels = (
        generate_culture_field(1, SHAPE, confluence=confluence, feeder_density=0.5).class_labels
        for confluence in (0.2, 0.5)
    )
    assert (late_labels[early_labels == COLONY] == COLONY).all()
    assert (late_labels == FEEDER).any()


@pytest.mark.parametrize("illumination", ["phase", "brightfield", "oblique"])
def test_generate_culture_field_renders_texture_inside_colonies(illumination):
    field = generate_culture_field(2, SHAPE, illumination=illumination, color=True, artifact_level=0)
    assert np.array_equal(
        field.pixels,
        generate_culture_field(2, SHAPE, illumination=illumination, color=True, artifact_level=0).pixels,
    )
    texture = np.abs(difference_of_gaussians(field.pixels.mean(axis=2), 1, 3))
    assert np.median(texture[field.class_labels == COLONY]) > 1.5 * np.median(
        texture[field.class_labels == BACKGROUND]
    )
