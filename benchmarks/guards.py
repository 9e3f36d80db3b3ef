"""A model's response to out-of-distribution images, and to harmless perturbations of valid ones.

Name sections to run only those: `python -m benchmarks.guards changed_fields shortcuts`.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import api
from cellqc.classification.expected_performance import estimate_performance
from cellqc.io.synthetic_marker import save_synthetic_image
from tests.monolayers import create_monolayer_field

MONOLAYER_PATHS = sorted((DATA_DIRECTORY / "ucsd-ipsc-monolayer").glob("*/*.jpg"))


def read_rgb(path):
    return cv2.imread(str(path))[..., ::-1]


def write_tiff(path, pixels, pixel_size_um=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    resolution_options = (
        {"resolution": (1 / pixel_size_um,) * 2, "metadata": {"unit": "um"}} if pixel_size_um else {}
    )
    tifffile.imwrite(
        path.with_suffix(".tif"), np.ascontiguousarray(pixels, np.uint8), imagej=True, **resolution_options
    )


def summarize_classification(model, directory):
    """Classify `directory`, which has a subdirectory for each class, and return a summary of the results."""
    return summarize_rows(api.classify(model, directory))


def summarize_rows(rows):
    correct_flags = [row["grade"] == Path(row["file"]).parent.name for row in rows]
    graded_correct_flags = [
        is_correct for is_correct, row in zip(correct_flags, rows, strict=True) if row["status"] == "graded"
    ]
    cause_counts = Counter(row["cause"] for row in rows if row["status"] == "review")
    return (
        f"{len(graded_correct_flags)} of {len(rows)} graded, {sum(graded_correct_flags)} right; in review {dict(cause_counts)}; "
        f"best grade right for {sum(correct_flags)}"
    )


def stretch_contrast(pixels):
    low, high = np.percentile(pixels, [0.5, 99.5])
    return np.clip((pixels - low) * 255 / (high - low), 0, 255)


def apply_tint(pixels):
    return (pixels * [1, 0.85, 0.75]).round()


def add_banner(pixels):
    overlaid, top = pixels.copy(), round(0.93 * len(pixels))
    overlaid[top:] = 0
    cv2.putText(overlaid, "2024-03-10 10x H9 p30", (20, len(pixels) - 25), 0, 2, (255, 255, 255), 3)
    return overlaid


def add_scale_bar(pixels):
    overlaid, (height, width) = pixels.copy(), pixels.shape[:2]
    bottom, thickness = round(0.93 * height), max(3, height // 60)
    overlaid[bottom - thickness : bottom, round(0.6 * width) : round(0.93 * width)] = 255
    return overlaid


def measure_held_out_views(directory):
    """Leave out each of the monolayer's six views in turn, and grade perturbed copies of its three fields."""
    perturbations = {
        "grey": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY),
        "stretched": stretch_contrast,
        "with a bar and a banner": lambda pixels: add_banner(add_scale_bar(pixels)),
    }
    rows, promised_fractions = {title: [] for title in ("plain", *perturbations)}, []
    for view in (f"VIEW{number}" for number in range(1, 7)):
        for path in MONOLAYER_PATHS:
            parent = directory / view / ("plain" if view in path.name else "known") / path.parent.name
            parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, parent)
            for title, perturb in perturbations.items() if view in path.name else ():
                (parent := directory / view / title / path.parent.name).mkdir(parents=True)
                pixels = perturb(np.ascontiguousarray(read_rgb(path))).astype(np.uint8)
                Image.fromarray(pixels).save(parent / f"{path.stem}.png", compress_level=0)
        model = api.train(directory / view / "known")
        promised_fractions.append(1 - estimate_performance(model).review_fraction)
        for title, title_rows in rows.items():
            title_rows += api.classify(model, directory / view / title)
    report_result("held-out monolayer views: graded fraction on the card", float(np.mean(promised_fractions)))
    for title, title_rows in rows.items():
        report_result(f"  {title}", summarize_rows(title_rows), "target 80% graded, all right")


def measure_perturbed_fields(directory):
    """Train on four views of the monolayer's days, and grade perturbed copies of the other two."""
    perturbations = {
        "unchanged": lambda pixels: pixels,
        "contrast stretched": stretch_contrast,
        "as grey": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY),
        "tinted": apply_tint,
        "with a banner": add_banner,
        "with pixels twice as large": lambda pixels: cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA),
        "its middle, with pixels half as large": lambda pixels: cv2.resize(
            pixels[384:1152, 512:1536], None, None, 2, 2, cv2.INTER_CUBIC
        ),
        "blurred (σ 4)": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 4),
        "overexposed 2.5 times": lambda pixels: cv2.convertScaleAbs(pixels, alpha=2.5),
    }
    pixel_sizes_um = {"with pixels twice as large": 2, "its middle, with pixels half as large": 0.5}
    test_paths = [path for path in MONOLAYER_PATHS if "VIEW5" in path.name or "VIEW6" in path.name]
    for path in set(MONOLAYER_PATHS) - set(test_paths):
        write_tiff(directory / "known" / path.parent.name / path.name, read_rgb(path), 1)
    model = api.train(directory / "known")
    for index, (title, perturb) in enumerate(perturbations.items()):
        for path in test_paths:
            pixels = perturb(np.ascontiguousarray(read_rgb(path)))
            write_tiff(
                directory / str(index) / path.parent.name / path.name, pixels, pixel_sizes_um.get(title, 1)
            )
        report_result(
            f"unseen monolayer fields, {title}", summarize_classification(model, directory / str(index))
        )


def measure_foreign_cells(directory):
    """Use halves of the Allen fields as the good class, and splice in cells from other datasets for the
    bad.
    """
    rng = np.random.default_rng(0)
    allen_fields = [read_rgb(path) for path in sorted((DATA_DIRECTORY / "allen-ipsc-colonies").glob("*/*"))]
    halves = [[field[:900, :450], field[:900, -450:]] for field in allen_fields]
    donors = [read_rgb(path) for path in sorted((DATA_DIRECTORY / "livecell-masks" / "images").glob("*"))]

    def splice_disk(field, donor):
        """Blend in a disk of `donor` that covers 4% of `field`, matched to its brightness and contrast."""
        gray, patch = field.mean(axis=2), donor[100:260, 200:360].mean(axis=2)
        patch = (patch - patch.mean()) / patch.std() * gray.std()
        top, left = (rng.integers(20, side - 180) for side in gray.shape)
        alpha = np.clip((76 - np.hypot(*np.indices(patch.shape) - 80)) / 8, 0, 1)[..., None]
        blended, box = field.astype(float), np.s_[top : top + 160, left : left + 160]
        blended[box] += alpha * (patch[..., None] + blended[box].mean(axis=(0, 1)) - blended[box])
        return blended.clip(0, 255)

    for index, pair in enumerate(halves):
        for side, half in enumerate(pair):
            name = f"colony{index}_{side + 1}"
            if index < 15:
                write_tiff(directory / "known" / "good" / name, half)
            else:
                write_tiff(directory / "plain" / "good" / name, half)
                write_tiff(
                    directory / "spliced" / "bad" / name,
                    splice_disk(half, donors[3 + (2 * index + side) % 7]),
                )
    for index in range(3):
        write_tiff(
            directory / "known" / "bad" / f"colony{index}_3",
            splice_disk(halves[index][0][::-1], donors[index]),
        )
    for index, path in enumerate(MONOLAYER_PATHS[:11]):
        write_tiff(directory / "known" / "semigood" / f"colony{30 + index}_1", read_rgb(path)[:900, :450])
    model = api.train(directory / "known")
    report_result(
        "30 good, 11 semigood, 3 bad: bad fields found in the test", model.card.scores.confusion[2][2]
    )
    report_result("unseen good fields", summarize_classification(model, directory / "plain"))
    report_result("the same with foreign cells", summarize_classification(model, directory / "spliced"))
    report_result(
        "the most confidence in one",
        max(row["confidence"] for row in api.classify(model, directory / "spliced")),
    )


def measure_confounders(directory):
    """Give Herlev cells of one class two random labels, then perturb the images of one label."""
    paths = np.random.default_rng(0).permutation(
        sorted((DATA_DIRECTORY / "pap-herlev" / "severe_dysplastic").glob("*"))
    )
    perturbations = {
        "unchanged": lambda pixels: pixels,
        "smaller": lambda pixels: cv2.resize(pixels, None, None, 0.7, 0.7, cv2.INTER_AREA),
        "brighter": lambda pixels: cv2.convertScaleAbs(pixels, beta=60),
        "with a scale bar": add_scale_bar,
    }
    for title, perturb in perturbations.items():
        for index, path in enumerate(paths[:80]):
            pixels = cv2.resize(read_rgb(path), (160, 160))
            split, label = "known" if index < 60 else "new", "ab"[index % 2]
            write_tiff(
                directory / title / split / label / f"cell{index}",
                perturb(pixels) if label == "b" else pixels,
            )
        model = api.train(directory / title / "known")
        confounder_names = [confounder.kind for confounder in model.card.image_confounders]
        report_result(
            f"random labels, one {title}: card {model.card.scores.accuracy:.2f}, {confounder_names}",
            summarize_classification(model, directory / title / "new"),
        )


def measure_tinted_cells(directory):
    """Train on four fifths of Herlev's slides, and grade the rest with and without a tint."""
    paths = sorted((DATA_DIRECTORY / "pap-herlev").glob("*/*"))
    slides = sorted({path.name.split("-")[0] for path in paths})
    for path in paths:
        relative_path = Path(path.parent.name, path.name)
        if slides.index(path.name.split("-")[0]) % 5:
            write_tiff(directory / "known" / relative_path, read_rgb(path))
        else:
            write_tiff(directory / "plain" / relative_path, read_rgb(path))
            write_tiff(directory / "tinted" / relative_path, apply_tint(read_rgb(path)))
    model = api.train(directory / "known")
    for split in ("plain", "tinted"):
        report_result(f"unseen Herlev cells, {split}", summarize_classification(model, directory / split))


def measure_out_of_distribution(_):
    other_datasets = (
        "allen-ipsc-colonies",
        "colony-examples-zhuang",
        "rpe-biomeditech-full",
        "marco-tiny",
        "embryo-grades",
    )
    for dataset_name in ("ucsd-ipsc-monolayer", "virus-kylberg", "pap-herlev"):
        rows = api.classify(
            api.train(DATA_DIRECTORY / dataset_name),
            [DATA_DIRECTORY / other_dataset for other_dataset in other_datasets],
        )
        status_counts = Counter(row["status"] for row in rows if row["status"] != "skipped")
        report_result(f"five other kinds of image, given to the {dataset_name} model", dict(status_counts))


def measure_small_patches(directory):
    for seed in range(100, 160):
        pixels = create_monolayer_field(seed, has_flat_patch=bool(seed % 2)).pixels
        save_synthetic_image(directory / f"{seed}_{('good', 'bad')[seed % 2]}.png", pixels)
    report_result(
        "synthetic fields with and without a 2% patch: accuracy", api.evaluate(directory)["accuracy"]
    )


if __name__ == "__main__":
    sections = {
        "held_out_views": measure_held_out_views,
        "changed_fields": measure_perturbed_fields,
        "foreign_cells": measure_foreign_cells,
        "shortcuts": measure_confounders,
        "tinted_cells": measure_tinted_cells,
        "strangers": measure_out_of_distribution,
        "small_patches": measure_small_patches,
    }
    for section_name, run_section in sections.items():
        if section_name in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary_directory:
                run_section(Path(temporary_directory))
