import numpy as np
import pytest

from cellqc.registration.candidates import find_candidates
from cellqc.registration.features import KEYPOINT_DTYPE
from cellqc.registration.screening import OverlapScreen


@pytest.mark.parametrize("seed", range(5))
def test_overlap_screen_accepts_the_fields_that_find_candidates_pairs(seed):
    rng = np.random.default_rng(seed)
    scene = np.empty(600, KEYPOINT_DTYPE)
    scene["descriptor"], scene["position"] = rng.integers(0, 256, (600, 32)), rng.integers(0, 500, (600, 2))
    keypoints = [scene[start : start + 60].copy() for start in rng.integers(0, 540, 30)] + [scene[:0]]
    for points in keypoints:
        points["descriptor"] ^= np.packbits(rng.random((len(points), 256)) < 0.04, axis=1)
    expected = {second for first, second in find_candidates(keypoints) if first < 2 <= second}
    screen = OverlapScreen(keypoints[:2])
    assert expected
    assert {index for index in range(2, 31) if screen.may_overlap(keypoints[index])} == expected
    assert not OverlapScreen([scene[:0]]).may_overlap(scene)
