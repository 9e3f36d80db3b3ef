"""Every command and API call on synthetic colonies: 60 images, then 600."""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import measure_min_time, report_result, run_command
from cellqc import api
from cellqc.demo.synthetic.colonies import GRADES, generate_colony_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.training.models import import_model
from cellqc.storage.workspace import Workspace

ANNOTATED_IMAGE_COUNT = 6


def time_all_commands(directory, image_count):
    """Time the commands in order: `train` extracts the features, and later commands read them from the
    cache.
    """
    data_directory, model_path, output_path, workspace = (
        directory / name for name in ("data", "model", "out.csv", "workspace")
    )
    annotation_directory, pixel_classifier_path, export_path = (
        directory / name for name in ("strokes", "painted.cellqcmap", "exported")
    )
    for seed in range(image_count):
        plate, well = divmod(seed, 12)
        name = f"{GRADES[seed % 3]}/Plate{plate + 1}_A{well + 1:02}.png"
        field = generate_colony_field(GRADES[seed % 3], seed, (400, 400))
        save_synthetic_image(data_directory / name, field.pixels)
        if seed < ANNOTATED_IMAGE_COUNT:
            class_ids = (1 + (field.labels > 0) + field.differentiated_mask).astype(np.uint8)
            save_synthetic_image(annotation_directory / name, class_ids * (np.arange(400)[:, None] % 80 < 8))
    os.environ["CELLQC_WORKSPACE"] = str(workspace)
    first_image_path, budgets = min(data_directory.glob("*/*")), [12, 30]

    def time_command(title, arguments, api_call=None, workspace_directory=workspace):
        seconds, peak_gb = run_command(*arguments, workspace=workspace_directory)
        api_timing = "" if api_call is None else f"; API again {measure_min_time(api_call, 1):.2f} s"
        report_result(f"{image_count} images: {title}", f"{seconds:.2f} s, {peak_gb:.2f} GB{api_timing}")

    time_command("train", ["train", data_directory, "--out", model_path], lambda: api.train(data_directory))
    time_command(
        "classify one, uncached",
        ["classify", model_path, first_image_path, "--out", output_path],
        workspace_directory=directory / "empty",
    )
    time_command(
        "classify all",
        ["classify", model_path, data_directory, "--out", output_path],
        lambda: api.classify(model_path, data_directory),
    )
    time_command("evaluate", ["evaluate", data_directory], lambda: api.evaluate(data_directory))
    time_command(
        "curves",
        ["curves", data_directory, "--budgets", "12,30"],
        lambda: api.curves(data_directory, budgets=budgets),
    )
    time_command("audit", ["audit", data_directory], lambda: api.audit(data_directory))
    time_command("compare", ["compare", data_directory], lambda: api.compare(data_directory))
    time_command(
        "features (lbp)",
        ["features", data_directory, "--descriptor", "lbp", "--out", output_path],
        lambda: list(api.features(data_directory, "lbp")),
    )
    time_command(
        "measure", ["measure", data_directory, "--out", output_path], lambda: api.measure(data_directory)
    )
    time_command(
        "paint",
        ["paint", data_directory, "--strokes", annotation_directory, "--out", pixel_classifier_path],
        lambda: api.paint(data_directory, annotation_directory, "ground,colony,differentiated"),
    )
    time_command(
        "measure --map", ["measure", data_directory, "--map", pixel_classifier_path, "--out", output_path]
    )
    time_command("add", ["add", data_directory, "--project", "Cultures"])
    time_command("wells", ["wells", "--out", output_path], api.wells)
    time_command("today", ["today"], api.today)
    import_model(Workspace().create_project("Watch"), model_path, "benchmark")
    time_command("watch --once", ["watch", data_directory, "--once", "--settle", 0, "--project", "Watch"])
    time_command("report", ["report", "--out", directory / "report.html"], api.batch_report)
    time_command("export", ["export", "--out", export_path])
    time_command("restore", ["restore", export_path])


if __name__ == "__main__":
    for image_count in (60, 600):
        with tempfile.TemporaryDirectory() as temporary_directory:
            time_all_commands(Path(temporary_directory), image_count)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for arguments in (
            ["--help"],
            ["recipes"],
            ["weights"],
            ["demo"],
            ["inspect", Path(__file__).parents[1] / "docs" / "demo.png"],
        ):
            report_result(
                str(arguments[0]), f"{run_command(*arguments, workspace=temporary_directory)[0]:.2f} s"
            )
