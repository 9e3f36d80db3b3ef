import numpy as np

from cellqc.registration.illumination import blend_corrected_fields
from cellqc.registration.mosaic import MosaicLayout, blend_fields
from tests.registration.scenes import HEIGHT, WIDTH, make_scene

OFFSETS = tuple((x, y) for x in (0, 180, 360) for y in (0, 130))
LAYOUT = MosaicLayout(tuple(range(6)), OFFSETS, ((HEIGHT, WIDTH),) * 6)


def measure_error(blend, scene, illumination):
    """The relative deviation of the blended mosaic from `scene`, apart from one overall gain."""
    mosaic, _ = blend(
        LAYOUT, lambda index: (scene[LAYOUT.get_field_slices(index)] * illumination(index), None)
    )
    return (mosaic / scene).std() / (mosaic / scene).mean()


def test_blend_corrected_fields_removes_exposure_and_vignetting():
    rows, columns = np.indices((HEIGHT, WIDTH))
    vignette = 1 - 0.7 * ((rows / HEIGHT - 0.5) ** 2 + (columns / WIDTH - 0.4) ** 2)
    arguments = make_scene(0, LAYOUT.shape), lambda index: vignette * (0.7 + 0.1 * index)
    assert measure_error(blend_corrected_fields, *arguments) < 0.025
    assert measure_error(blend_fields, *arguments) > 0.1


def test_blend_corrected_fields_keeps_the_contrast_of_the_specimen():
    scene = make_scene(0, LAYOUT.shape)
    scene[50:250, 100:400] *= 2
    assert measure_error(blend_corrected_fields, scene, lambda _: 1) < 0.02


def test_blend_corrected_fields_accepts_black_and_invalid_fields():
    black = np.zeros((HEIGHT, WIDTH), np.uint8)
    for valid in None, black > 0:
        assert not blend_corrected_fields(LAYOUT, lambda _, valid=valid: (black, valid))[0].any()
