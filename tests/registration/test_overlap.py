from itertools import combinations

import cv2
import numpy as np
import pytest

from cellqc.metadata.groups import find_groups
from cellqc.registration import overlap
from cellqc.services.inputs.image_dataset import open_image_dataset


def find_overlapping_pairs(images):
    copies = [
        overlap.resize_for_comparison(np.ascontiguousarray(image, np.float32), image.shape)
        for image in images
    ]
    landmarks = [overlap.detect_keypoints(copy) for copy in copies]
    return {
        (a, b)
        for a, b in overlap.find_candidate_pairs(landmarks)
        if overlap.has_overlap(landmarks[a], landmarks[b], lambda a=a, b=b: (copies[a], copies[b]))
    }


def generate_specimen(rng, shape=(500, 600)):
    return 120 + cv2.GaussianBlur(rng.normal(0, 200, shape), (0, 0), 2)


def test_overlap_detection_matches_overlapping_but_not_adjacent_views():
    rng = np.random.default_rng(0)
    transforms = [
        lambda scene: scene[10:250, 5:305] * 0.6 + 20,
        lambda scene: scene[60:300, 120:420],
        lambda scene: np.rot90(scene[:240, :300]),
        lambda scene: scene[:240, :300][:, ::-1],
        lambda scene: cv2.resize(scene[:240, :300], (200, 160), interpolation=cv2.INTER_AREA),
        lambda scene: cv2.warpAffine(scene, cv2.getRotationMatrix2D((200, 200), 20, 1), (600, 500))[
            60:300, 60:360
        ],
        lambda scene: scene[:240, 280:580],
    ]
    scenes = [generate_specimen(rng) for _ in transforms]
    images = [
        view
        for scene, transform in zip(scenes, transforms, strict=True)
        for view in (scene[:240, :300], transform(scene))
    ]
    noisy_images = [image + rng.normal(0, 4, image.shape) for image in images]
    assert find_overlapping_pairs(noisy_images) == {(n, n + 1) for n in range(0, 12, 2)}


@pytest.mark.parametrize("artifact", ["dust", "rim", "banner", "stripes", "grid", "nothing"])
def test_overlap_detection_ignores_common_artifacts(artifact):
    rng = np.random.default_rng(1)
    y, x = np.mgrid[:192, :256]
    dust = cv2.GaussianBlur((rng.random(x.shape) > 0.995) * 150.0, (0, 0), 1)

    def generate_field():
        colony = np.hypot(x - rng.integers(90, 166), y - rng.integers(60, 130)) < 14
        clean_pixels = np.where(colony, generate_specimen(rng, x.shape), 120)
        pixels = {
            "dust": clean_pixels - dust,
            "rim": (clean_pixels - dust) * (np.hypot(x - 128, y - 96) < 90),
            "banner": np.where(y > 170, 255 * (dust > 5), clean_pixels),
            "stripes": 120 + 50 * np.sin(x / 3),
            "grid": 60 + 120 * ((x // 20 + y // 20) % 2),
            "nothing": np.full(x.shape, 120),
        }[artifact]
        return pixels + rng.normal(0, 1 + 9 * (artifact in ("stripes", "grid")), x.shape)

    assert not find_overlapping_pairs([generate_field() for _ in range(12)])


def test_overlap_detection_matches_brute_force(shared_data):
    files = sorted((shared_data / "virus-kylberg" / "class-002").glob("*.png"))[:40]
    images = [
        cv2.resize(cv2.imread(str(file), 0), (123, 123), interpolation=cv2.INTER_CUBIC) for file in files
    ]
    copies = [image.astype(np.float32) for image in images]
    landmarks = [overlap.detect_keypoints(copy) for copy in copies]
    brute_force_pairs = [
        (a, b)
        for a, b in combinations(range(len(files)), 2)
        if overlap.has_overlap(landmarks[a], landmarks[b], lambda a=a, b=b: (copies[a], copies[b]))
    ]
    groups = [
        find_groups(["x"] * 40, None, None, "none", None, list(pairs)).group_ids
        for pairs in (brute_force_pairs, find_overlapping_pairs(images))
    ]
    assert brute_force_pairs and groups[0].tolist() == groups[1].tolist()


def test_overlap_detection_groups_repeat_photographs(tmp_path, workspace_path):
    from cellqc.extraction.recipes import resolve_recipe

    rng = np.random.default_rng(2)
    for scene_index in range(4):
        scene, directory = (
            generate_specimen(rng, (160, 160)),
            tmp_path / "set" / ["good", "bad"][scene_index % 2],
        )
        directory.mkdir(parents=True, exist_ok=True)
        for view_index, view in enumerate([scene[:128, :128], scene[20:148, 30:158]]):
            cv2.imwrite(
                str(directory / f"IMG_{2 * scene_index + view_index:04}.jpg"),
                view.clip(0, 255).astype(np.uint8),
            )
    dataset = open_image_dataset(tmp_path / "set").build_dataset(resolve_recipe("texture"))
    assert len(set(dataset.groups)) == 4
    assert (
        len(
            {
                (int(name[-8:-4]) // 2, group)
                for name, group in zip(dataset.names, dataset.groups, strict=True)
            }
        )
        == 4
    )
