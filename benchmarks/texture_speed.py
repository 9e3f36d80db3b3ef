"""Speed of the texture descriptors against reference libraries, on one thread. About 20 seconds."""

import time
import warnings
from functools import partial

import cv2
import mahotas
import numpy as np
from scipy import stats
from skimage import feature, filters, measure
from threadpoolctl import threadpool_limits

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc import registry
from cellqc.features.matrix import run_descriptor
from cellqc.features.texture import bsif, derived, patterns
from cellqc.features.texture.histograms import count_bins
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.registry import Part
from tests.image_loading import load_first_field

measure_cpu_seconds = partial(measure_min_time, clock=time.process_time)


def compute_descriptors(pixels, *descriptors):
    region = Region(ImageData.from_array(pixels))
    return [run_descriptor(region, descriptor) for descriptor in descriptors]


def compute_skimage_lbp(pixels, method):
    histograms = []
    for radius, point_count in patterns.DEFAULT_CIRCLES:
        codes = feature.local_binary_pattern(pixels, point_count, radius, method)[
            radius:-radius, radius:-radius
        ]
        histograms.append(np.bincount(codes.astype(int).ravel()))
    return histograms


def compute_skimage_morphology(pixels):
    for level in np.linspace(pixels.min(), pixels.max(), 22)[1:-1]:
        mask = pixels > level
        measure.regionprops_table(measure.label(mask), properties=["area", "area_convex", "eccentricity"])
        measure.euler_number(mask), measure.perimeter(mask)


def compute_opencv_gabor(pixels):
    for scale in range(4):
        for degrees in (0, 45, 90, 135):
            kernel = filters.gabor_kernel(0.25 / 2 ** (scale / 2), np.radians(degrees)).real
            cv2.filter2D(pixels, cv2.CV_32F, kernel)


def compute_scipy_colors(pixels):
    for channel in pixels.reshape(-1, 3).T:
        stats.moment(channel / 255, [2, 3, 4, 5]), np.bincount(channel)


def compute_opencv_bsif(pixels):
    image = pixels.astype(np.float32)
    bits = [(cv2.filter2D(image, -1, kernel) > 0).view(np.uint8) for kernel in bsif.load_filters(7)]
    cv2.calcHist(
        [sum(bit * np.uint8(1 << bit_index) for bit_index, bit in enumerate(bits))],
        [0],
        None,
        [256],
        [0, 256],
    )


def compare_speed(name, function, reference_name, reference_function, target="2x"):
    function()
    cellqc_seconds, reference_seconds = (
        measure_cpu_seconds(function, 5),
        measure_cpu_seconds(reference_function, 1 if measure_cpu_seconds(reference_function, 1) > 1 else 3),
    )
    report_result(
        f"{name}: {cellqc_seconds * 1e3:.1f} ms; {reference_name}: {reference_seconds * 1e3:.0f} ms",
        f"{reference_seconds / cellqc_seconds:.1f}x",
        target,
    )


def format_code_mismatches(pixels):
    """Return how many LBP codes must change bins for the histograms to equal scikit-image's, and the
    total.
    """
    histograms = [
        count_bins(codes)[0].astype(int) for codes in patterns.encode_lbp(pixels.astype(np.float32), ri=True)
    ]
    mismatch_counts = [
        np.abs(actual - expected).sum() / 2
        for actual, expected in zip(histograms, compute_skimage_lbp(pixels, "uniform"), strict=True)
    ]
    return f"{sum(mismatch_counts):,.0f} of {sum(map(sum, histograms)):,}"


def main():
    full_image = load_first_field(
        DATA_DIRECTORY / "rpe-biomeditech-full" / "cobblestone" / "3_00001_gray.png"
    ).pixels[..., 0]
    field, window = full_image[:1208, :1608].copy(), full_image[:480, :640].copy()
    rgb_field = np.dstack([field, field[::-1], field[:, ::-1]])
    for name, pixels, reference_name, reference_function, target in [
        ("lbp", field, "scikit-image", partial(compute_skimage_lbp, method="nri_uniform"), "30x"),
        ("lbp-ri", field, "scikit-image", partial(compute_skimage_lbp, method="uniform"), "30x"),
        (
            "lbp-ri",
            window,
            "mahotas",
            lambda pixels: [mahotas.features.lbp(pixels, *circle) for circle in patterns.DEFAULT_CIRCLES],
            "2x",
        ),
        ("hog", field, "scikit-image", lambda pixels: feature.hog(pixels, 9, (241, 268), (1, 1), "L2"), "2x"),
        ("morph", window, "scikit-image", compute_skimage_morphology, "2x"),
        ("colors", rgb_field, "SciPy", compute_scipy_colors, "2x"),
        ("bsif", field, "OpenCV filters", compute_opencv_bsif, "no library has it"),
    ]:
        size = "{1}×{0}".format(*pixels.shape)
        compare_speed(
            f"{name}, {size}",
            partial(compute_descriptors, pixels, Part(name)),
            reference_name,
            partial(reference_function, pixels),
            target,
        )
    gray = window.astype(np.float32)
    compare_speed(
        "16 Gabor images, 640×480",
        lambda: [*derived.iter_gabor_responses(gray)],
        "OpenCV",
        lambda: compute_opencv_gabor(gray),
    )

    dithered_field = (field + np.random.default_rng(0).uniform(0, 1, field.shape)).astype(np.float32)
    report_result(
        "LBP codes in another bin than scikit-image's, without ties",
        format_code_mismatches(dithered_field),
        "0",
    )
    report_result(
        "The same on 8-bit pixels, whose ties scikit-image leaves to rounding", format_code_mismatches(field)
    )

    for name, pixels, target in [
        ("nanni-f", window, "1 s"),
        ("nanni-rpe", window, ""),
        ("texture", full_image[:1536, :2048], ""),
    ]:
        function = partial(compute_descriptors, pixels, *registry.get_recipe(name).descriptors)
        report_result(
            f"All features of {name}, {pixels.shape[1]}×{pixels.shape[0]}, s",
            measure_cpu_seconds(function, 2),
            target,
        )
    report_result(
        "field-texture, 2048×1536, s",
        measure_cpu_seconds(partial(compute_descriptors, full_image[:1536, :2048], Part("field-texture"))),
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        main()
