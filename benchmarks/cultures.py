"""Forecasts, and the speed of Today and Plates: `python -m benchmarks.cultures [forecasts] [ucsd] [pages]`."""

import os
import sys
import tempfile
import time
from datetime import datetime, timedelta
from hashlib import sha256

import cv2
import numpy as np
import pandas as pd

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc import api
from cellqc.core.record_types import FieldMeasurements
from cellqc.core.resources import get_dashboard_directory
from cellqc.core.types import GradingResult
from cellqc.cultures.growth import fit_growth, forecast_confluence
from cellqc.cultures.wells import build_plate_grid
from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.layouts import apply_layout, read_layout
from cellqc.services.placement.synchronization import sync_cultures
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.workspace import Workspace
from tests.growth_series import generate_growth_series


def measure_synthetic_forecasts():
    """Score forecasts on seeds that were not used to tune the growth model's constants."""
    for shape in ("logistic", "gompertz", "exponential"):
        for noise in (0.02, 0.04):
            for scan_count in (2, 3, 5):
                rows, next_day_confluence, _ = generate_growth_series(
                    1000 + scan_count, scan_count, growth_model=shape, noise_std=noise, line_count=100
                )
                predicted, low, high = forecast_confluence(fit_growth(rows), 24)
                interval_coverage = ((low <= next_day_confluence) & (next_day_confluence <= high)).mean()
                summary = f"{100 * abs(predicted - next_day_confluence).mean():.1f} off, {interval_coverage:.0%} covered"
                report_result(f"{shape}, noise {noise:.0%}, {scan_count} scans", summary)


def measure_ucsd_forecasts():
    """Forecast day 4 from days 2 and 3, with each of the six views as a culture, and with the flask as
    one.
    """
    field_results = api.measure_fields(
        [DATA_DIRECTORY / "ucsd-ipsc-monolayer" / f"day{day}" for day in (2, 3, 4)]
    )
    fields = pd.DataFrame(field.field_row() for field in field_results)
    fields[["day", "culture"]] = fields.file.str.extract(r"_D(\d)_FL1_VIEW(\d)").astype(int)
    views = fields.assign(hours=24 * fields.day)[["culture", "hours", "confluence"]]
    flask = views.assign(culture=0).groupby(["culture", "hours"], as_index=False).mean()
    for name, rows in [("views as one line", views), ("views alone", views), ("flask", flask)]:
        rows = rows.assign(line=rows.culture if "alone" in name else 0)
        predicted, low, high = forecast_confluence(fit_growth(rows[rows.hours < 96]), 24)
        observed = rows[rows.hours == 96].set_index("culture").confluence
        coverage_text = f"{observed.between(low, high).sum()} of {len(observed)} covered"
        report_result(
            f"UCSD day 4, {name}: points off", 100 * abs(predicted - observed).mean(), coverage_text
        )


def create_large_project(plate_count=52):
    """Return a project of measured and graded plates: 96 wells, 4 sites and 5 daily scans of one synthetic
    image.
    """
    project, rng = Workspace().create_project("Large", ["good", "bad"]), np.random.default_rng(0)
    image_path = project.directory / "field.png"
    cv2.imwrite(str(image_path), generate_culture_field(0).pixels)
    content_hash, measurement_service = project.store_file(image_path), MeasurementService(project)
    measurement_service.measure_and_store([project.samples.add_image("field.png", content_hash)[0]])
    serialized_measurement = measurement_service.load_results()[1].to_bytes()
    batch, placements = (
        project.results.add_batch("Repeated", None, "benchmark"),
        PlacementRepository(project.database),
    )
    wells, layout_lines = [well for row in build_plate_grid(96) for well in row], ["plate,well,line,passage"]
    with project.database.transaction():
        for plate, well in ((plate, well) for plate in range(plate_count) for well in wells):
            layout_lines.append(f"VID{plate},{well},L{int(well[1:]) % 6},{plate}")
            odds, growth_rate = rng.uniform(0.04, 0.2), rng.uniform(1.4, 2.4)
            for day, site in np.ndindex(5, 4):
                acquired_at = datetime.now() - timedelta(4 - day)
                name = f"VID{plate}_{well}_{site}_{acquired_at:%Yy%mm%dd}_00h00m.png"
                # A unique hash keeps the image from being detected as a duplicate.
                link = project.get_file_path(sha256(name.encode()).hexdigest())
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(image_path)
                image_id, sample_id = project.samples.add_image(name, link.name)
                placements.add_import(image_id, batch.id, "", None, acquired_at.isoformat(" "))
                confluence = 1 - 1 / (1 + odds * growth_rate**day)
                measurements = FieldMeasurements(confluence, confluence, rng.exponential(0.04), colonies=3)
                project.measurements.save(
                    image_id,
                    measurement_service.config.provenance,
                    measurement_service.config.description,
                    measurements,
                    serialized_measurement,
                )
                project.results.add(
                    batch.id, [GradingResult(name, "graded", "good", image_id=image_id, sample_id=sample_id)]
                )
    report_result(
        "Placing them all, once", measure_min_time(lambda: sync_cultures(project), 1, time.process_time)
    )
    apply_layout(project, read_layout(project, "layout.csv", "\n".join(layout_lines).encode()), "benchmark")
    return project


def time_pages():
    """Report the CPU seconds of each page's script, after its libraries are imported."""
    from streamlit.testing.v1 import AppTest

    for page_name in ("today", "plates"):

        def run_page(page_name=page_name):
            page = AppTest.from_file(get_dashboard_directory() / "app.py", default_timeout=300)
            page.switch_page(f"pages/{page_name}.py").run()
            assert not page.exception and not page.error

        run_page()
        report_result(f"{page_name.capitalize()}", measure_min_time(run_page, 3, time.process_time))


def time_page_scenarios(project):
    print("99,840 images, with all 52 plates in use at once")
    time_pages()
    print("The same, with grades but no differentiated share")
    project.database.execute("UPDATE measures SET differentiated = NULL")
    time_pages()
    print("The same, with a new plate each week")
    project.database.execute("UPDATE scans SET clock = datetime(clock, (-7 * substr(vessel, 4)) || ' days')")
    time_pages()


def time_large_project():
    with tempfile.TemporaryDirectory() as directory:
        os.environ |= {"CELLQC_WORKSPACE": directory, "CELLQC_AUTHOR": "benchmark"}
        time_page_scenarios(create_large_project())


if __name__ == "__main__":
    for section_name in sys.argv[1:] or ("forecasts", "ucsd", "pages"):
        {
            "forecasts": measure_synthetic_forecasts,
            "ucsd": measure_ucsd_forecasts,
            "pages": time_large_project,
        }[section_name]()
