"""A small project with a graded plate, for the tests of plates and reports."""

import cv2

from cellqc.core.types import GradingResult
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.extraction.recipes import encode_recipe
from cellqc.io.source import ImageSource
from cellqc.registry import Part, Recipe
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.previews import open_image
from cellqc.services.placement.synchronization import record_import, sync_cultures
from cellqc.services.training.train import train_project
from cellqc.storage.workspace import Workspace

SHAPE = (200, 320)
RECIPE = encode_recipe(Recipe("quick", "Quick", (Part("haralick"),), Part("kernel-ridge")))
# Two colonies per well, on two days. An empty grade means that the colony awaits review.
GRADES_BY_WELL = {"A1": ("good", "good"), "A2": ("good", "bad"), "B1": ("good", "")}


def write_field(path, grade, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(
        str(path), generate_colony_field(grade, seed, SHAPE, colony_count=2, has_feeders=False).pixels
    )


def create_graded_plate_project(directory):
    """Store preset grades, so that the tests do not depend on the predictions of a small model."""
    project = Workspace().create_project(
        "Lab <i>one</i>", ["good", "bad"], object_segmenter="colonies", recipe=RECIPE
    )
    for seed, name in enumerate(["ant", "bee", "cat", "dog", "eel", "fox"]):
        grade = ("good", "bad")[seed % 2]
        write_field(directory / "labelled" / grade / f"{name}.png", grade, seed)
    import_images(project, paths=[directory / "labelled"], author="Ann")
    train_project(project, author="Ann", name="First <model>")
    batch = project.results.add_batch("Monday", project.models.get_active().id, "Ann")
    for seed, (well, day) in enumerate((well, day) for well in GRADES_BY_WELL for day in (1, 2)):
        path = directory / "plate" / f"Run7_{well}_1_0{day}d00h00m.png"
        write_field(path, "good", 10 + seed)
        image_id, _ = project.samples.add_image(path.name, project.store_file(path))
        record_import(
            project, image_id, ImageSource(path.name, path, base_directory=path.parent.as_posix()), batch.id
        )
        samples = project.samples.add_objects(
            image_id, "colonies", open_image(project, image_id).get_object_masks(Part("colonies"))
        )
        results = [
            GradingResult(
                path.name,
                "graded" if grade else "review",
                grade or "good",
                0.9,
                image_id=image_id,
                sample_id=sample.id,
            )
            for sample, grade in zip(samples, GRADES_BY_WELL[well], strict=True)
        ]
        project.results.add(batch.id, results)
    sync_cultures(project)
    return project, batch
