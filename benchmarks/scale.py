"""Memory and time at ten times the usual size: watching a directory, training, and a stitched well."""

import resource
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result, run_command
from cellqc import api, registry
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.training import train_model
from cellqc.features.matrix import FeatureMatrix
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.training.models import store_model
from cellqc.storage.workspace import Workspace

VIRUS_DIRECTORY = DATA_DIRECTORY / "virus-kylberg"


def write_noisy_copies(directory, image_count):
    """Write `image_count` distinct small images to `directory`, in a subdirectory for each class."""
    rng, paths = np.random.default_rng(0), sorted(VIRUS_DIRECTORY.glob("*/*"))
    for index in range(image_count):
        source_path = paths[index * 101 % len(paths)]
        (directory / source_path.parent.name).mkdir(parents=True, exist_ok=True)
        pixels = np.clip(cv2.imread(str(source_path), 0) + rng.normal(0, 2, (41, 41)), 0, 255).astype(
            np.uint8
        )
        cv2.imwrite(str(directory / source_path.parent.name / f"image{index}.png"), pixels)
    return directory


def measure_watch(directory):
    model = api.train(VIRUS_DIRECTORY, "texture")
    for image_count in (1000, 10_000):
        workspace = directory / f"workspace{image_count}"
        store_model(Workspace(workspace).create_project("Watch"), model, "Model", "benchmark")
        image_directory = write_noisy_copies(directory / str(image_count), image_count)
        seconds, peak_gb = run_command("watch", image_directory, "--once", "--settle", 0, workspace=workspace)
        report_result(
            f"cellqc watch, {image_count:,} small images, texture recipe",
            f"{seconds:.1f} s, {peak_gb:.2f} GB",
        )


def measure_stitched_well(directory):
    monolayer_directory = DATA_DIRECTORY / "ucsd-ipsc-monolayer"
    api.save_model(api.train(monolayer_directory), directory / "model")
    cv2.imwrite(
        str(directory / "well.jpg"),
        np.tile(cv2.imread(str(min(monolayer_directory.glob("day3/*")))), (7, 5, 1))[:10_000, :10_000],
    )
    seconds, peak_gb = run_command(
        "classify",
        directory / "model",
        directory / "well.jpg",
        "--out",
        directory / "out.csv",
        workspace=directory / "w",
    )
    report_result(
        "cellqc classify, 100 megapixels in colour, default recipe", f"{seconds:.1f} s, {peak_gb:.2f} GB"
    )


def measure_training(sample_count):
    """Train on the default recipe's real vectors, resampled with noise. Copies of one image share a group."""
    recipe, rng = registry.get_recipe("default"), np.random.default_rng(0)
    source_dataset = open_image_dataset(VIRUS_DIRECTORY).build_dataset(recipe)
    source_indices = rng.integers(len(source_dataset.rows), size=sample_count)
    X, feature_std = (
        source_dataset.features.values[source_indices],
        source_dataset.features.values.std(axis=0),
    )
    for row in X:
        row += 0.1 * feature_std * rng.standard_normal(len(row), np.float32)
    rows = [DatasetRow(str(index), index) for index in range(sample_count)]
    dataset = Dataset(
        rows,
        FeatureMatrix(X, source_dataset.features.blocks),
        source_dataset.labels[source_indices],
        source_dataset.classes,
        source_dataset.groups[source_indices],
    )
    models = []
    seconds = measure_min_time(lambda: models.append(train_model(dataset, recipe)), 1)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    report_result(
        f"Training on {sample_count:,} vectors (accuracy {models[0].card.scores.accuracy:.3f})",
        f"{seconds:.0f} s, {peak_gb:.2f} GB",
        "4 GB",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_watch(Path(temporary_directory))
        measure_stitched_well(Path(temporary_directory))
    measure_training(2000)
    measure_training(20_000)
