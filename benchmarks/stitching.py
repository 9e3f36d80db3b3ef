"""Stitching: joins, false joins and time. Name `colonies`, `unrelated`, `altered` or `scaling` to run one part."""

import os
import re
import shutil
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc.io.image_data import ImageData
from cellqc.registration.features import compute_texture, extract_features
from cellqc.registration.layouts import build_layouts
from cellqc.registration.links import find_links
from cellqc.registration.types import Field
from cellqc.services.stitching.files import stitch_files

H9_DIRECTORY = DATA_DIRECTORY / "mamaeva-h9" / "images"
# Each directory, and the step at which its files are sampled.
OTHER_DATASETS = {
    "allen-ipsc-colonies": 1,
    "allen-celigo": 1,
    "ucsd-ipsc-monolayer": 1,
    "colony-examples-zhuang": 1,
    "rpe-biomeditech-full": 1,
    "rpe-biomeditech-subwindows": 1,
    "nist-colony-masks/images": 1,
    "livecell-masks/images": 1,
    "embryo-grades": 1,
    "virus-kylberg": 5,
    "pap-herlev": 3,
}


@contextmanager
def copy_with_neutral_names(paths, as_rgb_png=False):
    """Yield a directory of shuffled copies, with an empty cache, and the original path of each name."""
    with TemporaryDirectory() as temporary_directory:
        os.environ["CELLQC_WORKSPACE"] = temporary_directory
        (directory := Path(temporary_directory, "images")).mkdir()
        originals = {}
        for copy_index, index in enumerate(np.random.default_rng(0).permutation(len(paths))):
            target_path = directory / f"image{copy_index:04}{'.png' if as_rgb_png else paths[index].suffix}"
            if as_rgb_png:
                cv2.imwrite(str(target_path), cv2.imread(str(paths[index])))
            else:
                shutil.copyfile(paths[index], target_path)
            originals[target_path.name] = paths[index]
        yield directory, originals


@contextmanager
def report_time(name, target=""):
    start, cpu_start = time.perf_counter(), time.process_time()
    yield
    report_result(f"{name}: seconds", time.perf_counter() - start, target)
    report_result(f"{name}: CPU seconds", time.process_time() - cpu_start)


def group_by_specimen(rows, originals):
    specimens = defaultdict(list)
    for row in rows:
        specimens[row["mosaic"] or row["file"]].append(originals[row["file"]])
    return list(specimens.values())


def get_colony_number(path):
    return re.match(r"\d+", path.name)[0]


def measure_colonies():
    paths = sorted(H9_DIRECTORY.iterdir())
    with copy_with_neutral_names(paths, as_rgb_png=True) as (directory, originals):
        with report_time("H9 as RGB PNG, layouts", "20"):
            rows = stitch_files(directory)
        shutil.rmtree(directory.parent / "cache")
        with report_time("H9 as RGB PNG, layouts and OME-TIFFs", "20"):
            stitch_files(directory, directory.parent / "mosaics")
    specimens = [Counter(map(get_colony_number, group)) for group in group_by_specimen(rows, originals)]
    field_counts = Counter(map(get_colony_number, paths))
    largest_specimen_sizes = {
        colony: max(specimen[colony] for specimen in specimens) for colony in field_counts
    }
    single_field_count = sum(count == 1 for count in field_counts.values())
    joined_count = sum(bool(row["mosaic"]) for row in rows)
    for name, count, total in [
        ("in their colony's largest specimen", sum(largest_specimen_sizes.values()), len(paths)),
        (
            "the same, without one-field colonies",
            sum(largest_specimen_sizes.values()) - single_field_count,
            len(paths) - single_field_count,
        ),
        ("in any mosaic, or their colony's only field", joined_count + single_field_count, len(paths)),
    ]:
        report_result(f"Fields {name}", f"{count}/{total}", f"{count / total:.1%}; target 92%")
    report_result("Mosaics that mix colonies", sum(len(specimen) > 1 for specimen in specimens), "0")


def measure_unrelated():
    paths = [
        path
        for name, step in OTHER_DATASETS.items()
        for path in sorted((DATA_DIRECTORY / name).rglob("*.*"))[::step]
        if path.suffix not in (".md", ".txt", ".csv")
    ]
    with copy_with_neutral_names(paths) as (directory, originals), report_time(f"{len(paths)} other images"):
        mosaics = [group for group in group_by_specimen(stitch_files(directory), originals) if len(group) > 1]
    report_result("Mosaics among them, listed below", len(mosaics))
    for group in mosaics:
        print("   ", *(path.relative_to(DATA_DIRECTORY) for path in group))


def extract_field(pixels):
    image = ImageData.from_array(pixels)
    texture = compute_texture(image)
    return Field(extract_features(image, texture)), texture


def deform_field(pixels, magnification, displacement, generator):
    """Return a synthetic later view: shifted, magnified, and with a smooth random `displacement` (RMS, in
    pixels).
    """
    height, width = pixels.shape
    y, x = np.indices(pixels.shape, np.float32)
    flow = displacement * cv2.resize(
        generator.standard_normal((12, 16, 2), np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    map_x = (x - width / 2) / magnification + width / 2 + 60 + flow[..., 0]
    map_y = (y - height / 2) / magnification + height / 2 + 40 + flow[..., 1]
    return cv2.remap(pixels, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def measure_altered():
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(H9_DIRECTORY.iterdir())[::9]]
    originals, generator = list(map(extract_field, images)), np.random.default_rng(0)
    for magnification, displacement in (
        (1, 0),
        (1.01, 0),
        (1.03, 0),
        (1.1, 0),
        (1.5, 0),
        (1, 2),
        (1, 4),
        (1, 8),
    ):
        joined_count = 0
        for pixels, original in zip(images, originals, strict=True):
            altered = extract_field(deform_field(pixels, magnification, displacement, generator))
            fields, textures = zip(original, altered, strict=True)
            joined_count += len(find_links(fields, textures.__getitem__))
        report_result(
            f"Joined after growth by {magnification} and deformation by {displacement} px",
            f"{joined_count}/{len(images)}",
        )


def measure_scaling():
    """Time matching on mirrored and transposed H9 fields, which give real texture that cannot match."""
    paths = sorted(H9_DIRECTORY.iterdir())
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    extracted, extraction_seconds = [], 0
    for variant in range(8):
        start = time.process_time()
        for pixels in images:
            pixels = pixels[:: -1 if variant & 1 else 1, :: -1 if variant & 2 else 1]
            extracted.append(extract_field(np.ascontiguousarray(pixels.T if variant & 4 else pixels)))
        extraction_seconds += time.process_time() - start
        if variant in (0, 1, 3, 7):
            (fields, textures), start = zip(*extracted, strict=True), time.process_time()
            layouts = build_layouts(fields, find_links(fields, textures.__getitem__))
            report_result(
                f"{len(fields)} fields: CPU seconds to match",
                time.process_time() - start,
                f"features: {extraction_seconds:.1f}",
            )
            origins = [
                {
                    (index // len(paths), get_colony_number(paths[index % len(paths)]))
                    for index in layout.members
                }
                for layout in layouts
            ]
            report_result(
                f"{len(fields)} fields: mosaics that mix colonies or variants",
                sum(len(layout_origins) > 1 for layout_origins in origins),
                "0",
            )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for measure in measure_colonies, measure_unrelated, measure_altered, measure_scaling:
        if measure.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
            measure()
