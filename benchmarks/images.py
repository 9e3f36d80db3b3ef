"""Loading, grouping and input size limits: `python -m benchmarks.images` (about 25 s, Linux only)."""

import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from skimage.io import imread

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc.io.discovery import discover_images
from cellqc.io.fingerprint import compute_fingerprint
from cellqc.io.loader import load_image
from cellqc.io.source import ImageSource
from cellqc.metadata.groups import find_groups
from cellqc.metadata.labels import find_labels
from tests.image_loading import load_first_field

MAX_MEMORY_BYTES = 3 * 2**30
NAMING_SCHEMES = {
    "counters": lambda n: f"IMG_{n:06}.jpg",
    "slides": lambda n: f"{149000000 + n // 6}-{157000000 + n}-001.bmp",
    "wells": lambda n: f"VID{n // 960}_{'ABCDEFGH'[n // 10 % 8]}{n // 80 % 12 + 1}_{n % 10}_01d00h00m.tif",
}


def measure_cpu_ms(function):
    return 1000 * measure_min_time(function, 5, time.process_time)


def time_loading():
    jpeg_path = min((DATA_DIRECTORY / "ucsd-ipsc-monolayer").glob("*/*.jpg"))
    for title, path in [
        ("2048x1536 JPEG", jpeg_path),
        ("1392x1040 16-bit PNG", DATA_DIRECTORY / "formats/png_16bit.png"),
        ("1344x1024 12-bit TIFF", DATA_DIRECTORY / "formats/tiff_12in16_offset_deflate.tif"),
    ]:
        report_result(f"Load a {title}, ms", measure_cpu_ms(lambda path=path: load_first_field(path)))
        report_result(
            "  scikit-image imread, which only decodes, ms", measure_cpu_ms(lambda path=path: imread(path))
        )
    image = load_first_field(jpeg_path)
    report_result("Fingerprint the JPEG, ms", measure_cpu_ms(lambda: compute_fingerprint(image)))
    report_result(
        "Scan 1,500 PNG files, ms",
        measure_cpu_ms(lambda: discover_images([DATA_DIRECTORY / "virus-kylberg"])),
    )


def time_grouping():
    for title, format_name in NAMING_SCHEMES.items():
        for name_count in (10_000, 100_000):
            names = [f"class{index // 6 % 3}/{format_name(index)}" for index in range(name_count)]
            start = time.process_time()
            labels = find_labels([ImageSource(name, Path(name)) for name in names]).labels
            group_count = find_groups(names, labels, None).group_count
            report_result(
                f"Label and group {name_count:,} names, {title} ({group_count:,} groups), s",
                time.process_time() - start,
            )


def load_with_memory_limit(path):
    """Load `path` within `MAX_MEMORY_BYTES`. Call it in a subprocess, since the limit is permanent."""
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    start = time.process_time()
    (source,) = discover_images([path])
    outcome = "refused" if source.problem else compute_fingerprint(load_image(source)) and "loaded"
    peak_memory_line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    )
    report_result(
        f"{path.stem}: {outcome}, peak {int(peak_memory_line.split()[1]) / 1e6:.2f} GB, s",
        time.process_time() - start,
    )


def measure_large_inputs(directory):
    patch = np.random.default_rng(0).integers(0, 4096, (500, 500), dtype=np.uint16)
    well = np.tile(cv2.blur(patch, (5, 5)), (20, 20))
    rgb_well = np.dstack([(well >> shift).astype(np.uint8) for shift in (4, 5, 6)])
    tifffile.imwrite(directory / "100 megapixels, 12-bit TIFF.tif", well, tile=(512, 512))
    cv2.imwrite(str(directory / "100 megapixels, colour JPEG.jpg"), rgb_well)
    tifffile.imwrite(directory / "10,000 megapixels.tif", shape=(100_000, 100_000), dtype="u1", bigtiff=True)
    with (
        zipfile.ZipFile(directory / "1.1 GB of zeros in a zip.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("zeros.tif", "w") as member,
    ):
        for _ in range(1100):
            member.write(bytes(10**6))
    for path in sorted(directory.iterdir()):
        subprocess.run([sys.executable, "-m", "benchmarks.images", path], check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        load_with_memory_limit(Path(sys.argv[1]))
    else:
        time_loading()
        time_grouping()
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure_large_inputs(Path(temporary_directory))
