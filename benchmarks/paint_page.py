"""The Paint page in Chromium: the time from a stroke's end to the new overlay, with ten annotated fields."""

import os
import statistics
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import DATA_DIRECTORY, create_temporary_workspace, report_result
from cellqc.services.annotation.session import AnnotationSession
from cellqc.services.inputs.importing import import_images
from cellqc.services.segmenters.annotations import create_brush_annotation
from tests.browser.conftest import DashboardServer, launch_chromium

FIELD_COUNT, STROKE_COUNT, IMAGE_SIZE = 10, 15, (2048, 1536)
# Resolves with the milliseconds from the next release of the pointer to the first frame with the new overlay.
TIMER_SCRIPT = """painter => { window.timed = new Promise((resolve) => {
  const before = painter.dataset.renderedAction;
  addEventListener("pointerup", (event) => {
    new MutationObserver(() => painter.dataset.renderedAction !== before
      && requestAnimationFrame(() => resolve(performance.now() - event.timeStamp))).observe(painter, { attributes: true });
  }, { once: true, capture: true });
}) }"""


def create_annotated_project(workspace):
    directory, rng = workspace.directory / "fields", np.random.default_rng(0)
    directory.mkdir()
    for index, path in enumerate(
        sorted((DATA_DIRECTORY / "allen-ipsc-colonies").glob("*/*.jpg"))[:FIELD_COUNT]
    ):
        cv2.imwrite(str(directory / f"{index}.png"), cv2.resize(cv2.imread(str(path), 0), IMAGE_SIZE))
    project = workspace.create_project("Painting")
    import_images(project, paths=[directory], author="Benchmark", with_labels=False)
    session = AnnotationSession(project)
    for image_record in project.samples.list_images():
        labels = session.get_segmentation(image_record.id).labels
        # Add strokes of the predicted class, and one that contradicts the prediction.
        for index, (x, y) in enumerate(rng.integers(100, np.subtract(IMAGE_SIZE, 100), (6, 2)).tolist()):
            stroke = create_brush_annotation(
                int(labels[y, x]) if index else 3, [(x - 60, y), (x + 60, y)], 20
            )
            session.add_annotation(image_record.id, f"{image_record.id}-{index}", "Benchmark", stroke)


def read_cpu_seconds(process):
    """Return the CPU seconds that `process` has used so far (Linux only)."""
    stat_fields = Path(f"/proc/{process.pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
    return (int(stat_fields[11]) + int(stat_fields[12])) / os.sysconf("SC_CLK_TCK")


def main():
    with create_temporary_workspace() as workspace, sync_playwright() as playwright:
        os.environ |= {"CELLQC_WORKSPACE": str(workspace.directory), "CELLQC_AUTHOR": "Benchmark"}
        create_annotated_project(workspace)
        server, wall_seconds, cpu_seconds = DashboardServer().start(), [], []
        try:
            page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 768})
            page.goto(f"{server.url}/paint")
            painter = page.locator(".painter[data-rendered-action]")
            painter.wait_for(timeout=120_000)
            for index in range(STROKE_COUNT):
                painter.evaluate(TIMER_SCRIPT)
                page.mouse.move(400 + 25 * index, 200 + 15 * index)
                page.mouse.down()
                page.mouse.move(450 + 25 * index, 210 + 15 * index, steps=8)
                cpu_start = read_cpu_seconds(server.process)
                page.mouse.up()
                wall_seconds.append(page.evaluate("window.timed") / 1000)
                cpu_seconds.append(read_cpu_seconds(server.process) - cpu_start)
        finally:
            server.stop()
    report_result("From a stroke's end to the new overlay, median (s)", statistics.median(wall_seconds))
    report_result("The quickest and the slowest (s)", f"{min(wall_seconds):.2f}, {max(wall_seconds):.2f}")
    report_result("The server's processor time for a stroke, median (s)", statistics.median(cpu_seconds))


if __name__ == "__main__":
    main()
