"""Grading a plate of 96 full-size fields, against OpenCV's SIFT alone on the same files and cores."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from joblib import Parallel, cpu_count, delayed

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result, run_command

MONOLAYER_DIRECTORY = DATA_DIRECTORY / "ucsd-ipsc-monolayer"


def write_plate(directory, field_count):
    """Write `field_count` shifted copies of the real fields to `directory`, so that none is cached."""
    directory.mkdir()
    fields = [cv2.imread(str(path)) for path in sorted(MONOLAYER_DIRECTORY.glob("*/*"))]
    for index in range(field_count):
        cv2.imwrite(
            str(directory / f"field{index}.jpg"), np.roll(fields[index % len(fields)], 7 + index, axis=1)
        )
    return directory


def count_sift_keypoints(path):
    cv2.setNumThreads(1)
    return len(cv2.SIFT_create(contrastThreshold=0).detectAndCompute(cv2.imread(str(path), 0), None)[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        plate_directory, model_path, output_path = (
            write_plate(directory / "plate", 96),
            directory / "model",
            directory / "out.csv",
        )
        run_command("train", MONOLAYER_DIRECTORY, "--out", model_path, workspace=directory / "workspace")
        seconds, peak_gb = run_command(
            "classify", model_path, plate_directory, "--out", output_path, workspace=directory / "workspace"
        )
        report_result("cellqc classify, 96 fields of 2048×1536, uncached: s", seconds, "about 30")
        report_result("Peak memory: GB", peak_gb, "1.5")
        report_result(
            "Again, cached: s",
            run_command(
                "classify",
                model_path,
                plate_directory,
                "--out",
                output_path,
                workspace=directory / "workspace",
            )[0],
        )
        sift_seconds = measure_min_time(
            lambda: Parallel(cpu_count(), prefer="threads")(
                delayed(count_sift_keypoints)(path) for path in plate_directory.iterdir()
            ),
            1,
        )
        report_result("SIFT with no contrast threshold, a field on each core: s", sift_seconds)
        report_result("Speed-up", sift_seconds / seconds, "5")
