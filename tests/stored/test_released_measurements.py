import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from cellqc.services.measurement.project import MeasurementService, get_colony_segmenter_name
from cellqc.storage.workspace import Workspace


def test_migration_preserves_segmenter_settings_and_pixel_size(workspace_path):
    directory = workspace_path / "projects" / "1"
    shutil.unpack_archive(Path(__file__).parent / "0.1.0" / "synthetic.cellqc-project", directory, "zip")
    settings_patch = '{"pixel_size_um": 2, "finder_settings": {"colonies": {"smallest": 10}}}'
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection, connection:
        connection.execute("UPDATE project SET settings = json_patch(settings, ?)", (settings_patch,))
    project = Workspace().resolve_project("Synthetic colonies")
    measurement_service, image_id = MeasurementService(project), project.samples.list_images()[0].id
    measurement_service.measure_and_store([image_id])
    measured = measurement_service.load_results()[image_id]
    assert (get_colony_segmenter_name(project), measurement_service.config.semantic_segmenter) == (
        "texture-colonies",
        None,
    )
    assert measurement_service.config.segmenter.settings == {"smallest": 10}
    assert (measured.pixel_size_um, measured.unit) == (2, "um")
