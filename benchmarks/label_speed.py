"""The Label page with 10,000 images, and self-training compared with scikit-learn's.

The project holds rotated and mirrored virus images under the texture recipe. A round uses only the
embedding of the features, whose size is the same for the default recipe.
"""

import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import expect, sync_playwright
from sklearn.calibration import CalibratedClassifierCV
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc import registry
from cellqc.estimators.balanced import BalancedSelfTraining
from cellqc.estimators.embedding import create_embedder
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.papers.sigdel.suite import sample_labeled_mask
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.importing import import_images
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.rounds import run_round
from cellqc.services.labeling.session import LabelingSession
from cellqc.storage.workspace import Workspace
from tests.browser.conftest import LAPTOP_VIEWPORT, DashboardServer, launch_chromium

IMAGE_COUNT = 10_000
# Resolves with the seconds from the key press until the next image is decoded and a frame is drawn.
TIMED_KEY_PRESS_SCRIPT = """async ([container, key]) => {
  const start = performance.now(), previousImage = container.querySelector("img");
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  while (container.querySelector("img") === previousImage) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""


def compare_with_scikit_learn():
    recipe = registry.get_recipe("default")
    dataset = open_image_dataset(DATA_DIRECTORY / "virus-kylberg").build_dataset(recipe)
    X, embedder = dataset.features.values, create_embedder(recipe, dataset.features.blocks)
    labels = np.where(sample_labeled_mask(dataset.labels, dataset.groups, 10, 0), dataset.labels, UNLABELED)
    is_unlabeled, embedding = labels == UNLABELED, embedder.fit_transform(X)
    X_scaled = embedder.scaler_.transform(X)
    cellqc_classifier, sklearn_classifier = (
        BalancedSelfTraining(),
        SelfTrainingClassifier(CalibratedClassifierCV(SVC(), ensemble=False)),
    )
    for name, sklearn_input, get_embedding in (
        ("reduced features", embedding.points, lambda: embedding),
        ("all features, reduction included", X_scaled, lambda: embedder.fit_transform(X)),
    ):
        cellqc_seconds = measure_min_time(
            lambda get_embedding=get_embedding: cellqc_classifier.fit(
                (fit_embedding := get_embedding()).kernel_features, labels, fit_embedding.neighbor_indices
            ),
            2,
        )
        sklearn_seconds = measure_min_time(
            lambda sklearn_input=sklearn_input: sklearn_classifier.fit(sklearn_input, labels), 1
        )
        report_result(
            f"self-training, {name}: {cellqc_seconds:.3f} s, {sklearn_seconds:.2f} s",
            sklearn_seconds / cellqc_seconds,
            "target 2x",
        )
    for name, predictions in (
        ("ours", cellqc_classifier.transduction_),
        ("scikit-learn's", sklearn_classifier.predict(X_scaled)),
    ):
        report_result(
            f"  accuracy on the unlabelled images, {name}",
            float(np.mean((predictions == dataset.labels)[is_unlabeled])),
        )
    X_large = np.resize(X, (IMAGE_COUNT, X.shape[1]))
    report_result(
        f"reducing {IMAGE_COUNT:,} x {X_large.shape[1]:,} features, once (s)",
        measure_min_time(lambda: embedder.fit_transform(X_large), 1),
    )


def create_large_project(directory):
    paths = sorted((DATA_DIRECTORY / "virus-kylberg").glob("*/*.png"))
    directory.mkdir()
    for image_index in range(IMAGE_COUNT):
        orientation, path_index = divmod(image_index, len(paths))
        pixels = np.rot90(cv2.imread(str(paths[path_index]), cv2.IMREAD_GRAYSCALE), orientation)
        cv2.imwrite(
            str(directory / f"{paths[path_index].parent.name} {image_index}.png"),
            pixels.T if orientation > 3 else pixels,
        )
    project = Workspace().create_project(
        "Speed", sorted({path.parent.name for path in paths}), recipe="texture", groups="none"
    )
    import_images(project, paths=[directory], author="benchmark", with_labels=False)
    return project


def time_rounds(project):
    unlabeled_pool, session, durations = ensure_pool(project), LabelingSession(project, "benchmark"), []
    batch = session.build_queue(unlabeled_pool).queue
    for _ in range(8):
        session.label_samples(
            {item["sample"]: project.samples.get(item["sample"]).name.split()[0] for item in batch}
        )
        start = time.perf_counter()
        run_round(project, author="benchmark")
        batch = session.build_queue(unlabeled_pool).queue
        durations.append(time.perf_counter() - start)
    report_result("a round and the next batch, slowest of 8 (s)", max(durations), "target 3")


def time_label_page():
    server = DashboardServer().start()
    try:
        with sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page(viewport=LAPTOP_VIEWPORT)
            expect.set_options(timeout=60_000)
            page.goto(f"{server.url}/label?by=benchmark")
            expect(page.locator("#progress")).to_have_text("0 of 20 done")
            page.locator("#image img").wait_for()
            image_element, display_seconds, save_seconds = page.locator("#image").element_handle(), [], []
            for _ in range(19):
                start = time.perf_counter()
                display_seconds.append(page.evaluate(TIMED_KEY_PRESS_SCRIPT, [image_element, "2"]))
                page.wait_for_function(
                    "x => x.textContent === 'Saved'", arg=page.locator("#save-status").element_handle()
                )
                save_seconds.append(time.perf_counter() - start)
            report_result("key press to next image, slowest of 19 (s)", max(display_seconds), "target 0.3")
            report_result("key press to 'Saved', median (s)", float(np.median(save_seconds)))
            page.keyboard.press("3")
            progress_element, start = page.locator("#progress").element_handle(), time.perf_counter()
            page.keyboard.press("Enter")
            page.wait_for_function("x => x.textContent.startsWith('0 ')", arg=progress_element)
            report_result(
                "Enter to the next batch, in the browser (s)", time.perf_counter() - start, "target 3"
            )
    finally:
        server.stop()


if __name__ == "__main__":
    compare_with_scikit_learn()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["CELLQC_WORKSPACE"] = str(Path(temporary_directory, "workspace"))
        time_rounds(create_large_project(Path(temporary_directory, "images")))
        time_label_page()
