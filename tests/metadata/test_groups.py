import random
import uuid
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cellqc.core.errors import InvalidParameterError
from cellqc.metadata.groups import find_groups


def assert_grouped(names, labels, expected_groups, **options):
    grouping = find_groups(names, labels, None, **options)
    assert adjusted_rand_score([str(key) for key in expected_groups], grouping.group_ids) == 1, (
        grouping.summary
    )


# Name templates, each with the placeholder that defines its group. There are 12 specimens {s}, each of one
# class {c}, with 3 images {i} each. {n} counts all images, {k} those of a class and {r} the specimens of a
# class.
LAYOUTS = {
    "{s}{letter}x40_{c}.png": "s",
    "H9p36/{s}up{i}x40_{c}.png": "s",
    "{c}/colony{s}_day{i}.png": "s",
    "{c}/day{i}_Colony {s}.png": "s",
    "{c}/colony{r}_view{i}.png": "s",
    "{c}/colony{s}/{i}.png": "s",
    "{c}/{s}_field{i}.png": "s",
    "{c}/plate{r}_colony{code}_{i}.png": "s",
    "{c}/IMG_{n:04}_colony{s}.png": "s",
    "{c}/2024-03-0{i}_colony_{s}.png": "s",
    "{c}/slide{s}_colony{i}.png": "s",
    "{c}/1491{s:05}-2000{n:05}-001.BMP": "s",
    "{c}/{code}_{r:05}_{i:03}_{code}_1.png": "s",
    "{code}_{r:05}_{i:03}_{code}_1.png": "s",
    "{c}/sample{s}_{i}.png": "s",
    "{c}/{r}_{i}.png": "s",
    "{c}/img{s}_10x_t{i}.png": "s",
    "{c}/{word}/IMG_{n:04}.png": "s",
    "{c}/scan_Plate_R_p00_0_B{s:02}f0{i}d4.TIF": "s",
    "{c}/VID{code}_B{r}_1_0{i}d00h00m.tif": "s",
    "{c}/day{i}_B{s:02}_s1_w1.tif": "s",
    "{c}/r02c{s:02}f0{i}p01-ch1sk1fk1fl1.tiff": "s",
    "{c}/A{s}_01_1_{i}_Phase Contrast_001.tif": "s",
    "{c}/dish_Slide_R_p0{i}_0_A01f{s:02}d4.TIF": "s",
    "{c}/B{s}_{i}.png": "s",
    "{c}/dish{s}_view{i}.png": "s",
    "{c}/flask1_day{i}_region{s}_{n}.png": "s",
    "{c}/{word}_view{i}.png": "s",
    "{c}/H9_p{s}_10x_{n}.png": "s",
    "{c}/file{s}.czi [scene {i}]": "s",
    "{c}/IMG_{n:04}.jpg": "n",
    "{c}/IMG_{k:04}.jpg": "n",
    "train/{c}/{k}.jpg": "n",
    "{c}/colony{k}.jpg": "n",
    "{c}_{k}.jpg": "n",
    "{k}_{c}.jpg": "n",
    "{c}/Bl {c} ({k}).png": "n",
    "{c}/class-00{code}-sample-{k:03}-8bit.png": "n",
    "{c}/IMG_202403{s:02}_1015{n:02}.jpg": "n",
    "{c}/2403{s:02}_{i}.jpg": "n",
    "{c}/Screenshot 2024-03-{s:02} at 10.15.{n:02}.png": "n",
    "{c}/{s:02}-03-2024_{n}.png": "n",
    "{c}/H9_p{i}_10x_{n}.png": "n",
    "{c}/H9_D{s}_{n}.png": "n",
    "{c}/day{s}_{n}.png": "n",
    "{c}/{s}uM_{n}.png": "n",
    "{c}/{random}.png": "n",
    "exp{i}/{c}/IMG_{r:04}.png": "n",
    "{c}/synthetic_0_{n:03}.png": "n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_find_groups_auto_groups_only_by_specimen(layout):
    rng = random.Random(0)
    images = [
        {
            "c": class_name,
            "code": class_code,
            "r": specimen_in_class,
            "i": view,
            "s": 6 * (class_code - 1) + specimen_in_class,
            "k": 3 * specimen_in_class + view - 3,
            "letter": "ABC"[view - 1],
        }
        for (class_code, class_name), specimen_in_class, view in product(
            [(1, "good"), (2, "bad")], range(1, 7), range(1, 4)
        )
    ]
    for index, image in enumerate(images):
        image.update(
            n=index, random=uuid.UUID(int=rng.getrandbits(128)), word="xyzuvwqrstkm"[image["s"] - 1] * 3
        )
    names = [layout.format(**image) for image in images]
    assert_grouped(names, [image["c"] for image in images], [image[LAYOUTS[layout]] for image in images])


# Token templates for 24 specimens {s} with 3 images {i} each. {k} counts the 4 specimens of a batch {b}.
TOKEN_TEMPLATES = [
    "2024-03-1{i}|H9|clone{s}",
    "1{i}.03.2024|H9|{s}",
    "day{i}|H9|{s}",
    "{power}x|H9|{s}",
    "{n:03}|H9|c{s}",
    "line{s}|img{i}",
    "H9|P32|Tag{i}|Kolonie {s}",
    "H9|p3{b}|d{i}|colony {k}",
    "{line}|d{i}|colony{k}",
    "{line}|{k}|{power}x",
    "{line}|Kuva{i}|Pesäke{k}",
    "p3{b}|{k}|{i}Mar2024",
    "plate{b}|B0{k}|s{i}",
    "iPS|Aufnahme{i}|Probe{s}",
    "Ann|{s}|{side}",
    "{n:04}|{line}|colony{k}|{power}x",
    "{line}|colony{k}|{i}",
]
CELL_LINES = ["H9", "H1", "WTC-11", "KOLF2.1J", "CHiPS", "SFC840"]


@pytest.mark.parametrize("token_templates", TOKEN_TEMPLATES)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(
    data=st.data(),
    separator=st.sampled_from("_- "),
    label_source=st.sampled_from(["folders", "table", "none"]),
)
def test_find_groups_ignores_token_order(token_templates, data, separator, label_source):
    template = separator.join(data.draw(st.permutations(token_templates.split("|"))))
    names, labels, expected_groups = [], [], []
    for index, (batch, specimen_in_batch, view) in enumerate(product(range(6), range(1, 5), range(1, 4)), 1):
        label, specimen = ["good", "bad"][(batch + specimen_in_batch) % 2], 4 * batch + specimen_in_batch
        acquisition = {"power": (4, 10, 20)[view - 1], "side": ("left", "right", "centre")[view - 1]}
        name = template.format(
            b=batch, k=specimen_in_batch, i=view, s=specimen, n=index, line=CELL_LINES[batch], **acquisition
        )
        names.append(f"{label}/{name}.png" if label_source == "folders" else f"{name}.png")
        labels.append(label)
        expected_groups.append(specimen)
    assert_grouped(names, None if label_source == "none" else labels, expected_groups)


def test_find_groups_keeps_relabeled_image_with_its_colony():
    names = [
        f"{class_name}/colony{colony}_day{day}.png"
        for class_name, colony, day in product(["good", "bad"], range(6), range(3))
    ]
    labels = ["bad", *(name.split("/")[0] for name in names[1:])]
    assert_grouped(names, labels, [name[:-9] for name in names])


def test_find_groups_parses_public_colony_dataset_names():
    stems = ["100Ax40_bad", "100Bx40_bad", "102Ax40_good", "49x40_good", "15up4x40_good", "15downx40_good"]
    stems += [
        "39down1x40_bad",
        "39Dx40_bad",
        "3x40b_good",
        "3x40a_good",
        "80x40_bad",
        "4Hx40_bad",
        "4Mx40_bad",
    ]
    expected_groups = [100, 100, 102, 49, 15, 15, 39, 39, 3, 3, 80, 4, 4]
    assert_grouped([f"{stem}.png" for stem in stems], [stem.split("_")[1] for stem in stems], expected_groups)


GROUP_KEY_FUNCTIONS = {
    "pap-herlev": lambda path: path.name.split("-")[0],
    "ucsd-ipsc-monolayer": lambda path: path.name.split("_")[8],
    "virus-kylberg": str,
    "embryo-grades": str,
}


@pytest.mark.parametrize("dataset", GROUP_KEY_FUNCTIONS)
def test_find_groups_on_full_sampled_flat_and_unlabeled_datasets(shared_data, dataset):
    all_paths = sorted((shared_data / dataset).glob("*/*"))
    rng = random.Random(0)
    for size in (len(all_paths), 40, 12):
        paths = rng.sample(all_paths, min(size, len(all_paths)))
        labels, expected_groups = (
            [path.parent.name for path in paths],
            [GROUP_KEY_FUNCTIONS[dataset](path) for path in paths],
        )
        assert_grouped([f"{path.parent.name}/{path.name}" for path in paths], labels, expected_groups)
        assert_grouped([path.name for path in paths], labels, expected_groups)
        assert_grouped([f"{path.parent.name}/{path.name}" for path in paths], None, expected_groups)


def test_find_groups_applies_table_pattern_and_none_rules():
    names = ["a/colony1_x.png", "a/colony1_y.png", "a/colony2_x.png", "a/colony2_y.png"]
    assert_grouped(names, None, "pqpq", table_groups=["P", "q", "p ", "q"])
    assert_grouped(names, None, "pqrr", table_groups=["p", "q", "", ""])
    assert_grouped(names, None, "xyxy", rule=r"_(\w)\.")
    assert_grouped(names, None, "aabb", rule=r"^colony\d")
    assert_grouped(names, None, "abcd", rule="none", table_groups=list("pppp"))
    for rule in ("(", "well"):
        with pytest.raises(InvalidParameterError):
            find_groups(names, None, None, rule)


def test_find_groups_merges_groups_linked_by_duplicates():
    grouping = find_groups(["well1_a", "well1_b", "well2_a", "well3_a"], None, ["w", "x", "x", "y"])
    assert grouping.group_ids.tolist() == [0, 0, 0, 1]
    assert "2 groups by well" in grouping.summary and "1 duplicate" in grouping.summary


NAME_FRAGMENTS = ["colony", "A01", "_", "/", "1", "12", "day", "good", " [time 1]", ".png", "view", "²"]
NAME = st.lists(st.sampled_from(NAME_FRAGMENTS) | st.text(max_size=2), max_size=6).map("".join)
SAMPLE = st.tuples(NAME, st.sampled_from(["good", "1", "(", None]), st.sampled_from("abcdefgh"))


@given(st.lists(SAMPLE, max_size=12), st.sampled_from(["auto", "none"]))
def test_find_groups_keeps_duplicates_together_in_any_order(samples, rule):
    names, labels, hashes = ([sample[index] for sample in samples] for index in range(3))
    group_ids = find_groups(names, labels, hashes, rule).group_ids
    assert len(set(zip(hashes, group_ids, strict=True))) == len(set(hashes))
    reversed_group_ids = find_groups(names[::-1], labels[::-1], hashes[::-1], rule).group_ids[::-1]
    np.testing.assert_array_equal(
        group_ids[:, None] == group_ids, reversed_group_ids[:, None] == reversed_group_ids
    )
