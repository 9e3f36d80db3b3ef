"""Projects with placeholder images and preset measurements, for the tests of cultures."""

import os
from datetime import datetime
from hashlib import sha256

from cellqc.core.record_types import FieldMeasurements
from cellqc.io.source import ImageSource
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.synchronization import get_image_locations, record_import, sync_cultures
from cellqc.storage.workspace import Workspace

MONDAY = datetime(2024, 3, 4, 9)


def create_test_project(classes=("good", "bad")):
    return Workspace().create_project("Lab", classes)


def import_placeholder_files(project, root_directory, paths, subdirectory="", modified_at=MONDAY):
    """Import empty files as one batch, as if `subdirectory` had been uploaded. Each path gets a distinct
    hash.
    """
    batch, image_ids = project.results.add_batch(subdirectory or "all", None, "Ann"), []
    with project.database.transaction():
        for path in paths:
            file_path = root_directory / path
            if not file_path.exists():
                file_path.parent.mkdir(parents=True, exist_ok=True)
                file_path.touch()
                os.utime(file_path, (modified_at.timestamp(), modified_at.timestamp()))
            name = file_path.relative_to(root_directory / subdirectory).as_posix()
            image_ids.append(project.samples.add_image(name, sha256(path.encode()).hexdigest())[0])
            record_import(
                project,
                image_ids[-1],
                ImageSource(name, file_path, base_directory=(root_directory / subdirectory).as_posix()),
                batch.id,
            )
    sync_cultures(project)
    return batch, image_ids


def store_measurements(project, image_ids, confluence, differentiated=None, **other_measurements):
    provenance = MeasurementService(project).config.provenance
    for image_id in image_ids:
        measurements = FieldMeasurements(confluence, confluence, differentiated, **other_measurements)
        project.measurements.save(image_id, provenance, "Set by the test", measurements, b"")


def get_wells_by_plate_and_time(project):
    """Return the imaged wells, by plate and then by time."""
    plates = {}
    for location in sorted(
        get_image_locations(project).values(),
        key=lambda location: (location.plate, location.rank or 0, location.well),
    ):
        if location.counted:
            plates.setdefault(location.plate, {}).setdefault(location.time, []).append(location.well)
    return plates
