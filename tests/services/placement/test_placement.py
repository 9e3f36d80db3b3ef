import io
import shutil
import sqlite3
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cellqc.core.errors import InvalidParameterError, InvalidTableError
from cellqc.core.types import GradingResult
from cellqc.io.discovery import discover_images
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.inputs.importing import save_uploads
from cellqc.services.placement.corrections import (
    assign_images_to_well,
    correct_images,
    correct_wells,
    rename_plate,
)
from cellqc.services.placement.layouts import apply_layout, preview_layout, read_layout
from cellqc.services.placement.synchronization import (
    delete_batch,
    get_image_locations,
    record_import,
    sync_cultures,
    undo_change,
)
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.migrations import MIGRATIONS
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import DATABASE_NAME, Project
from tests.culture_project import (
    MONDAY,
    create_test_project,
    get_wells_by_plate_and_time,
    import_placeholder_files,
)

GUID_PREFIX = "E75611A2-A874-4065-BDAC-EE2467105EE"
# The path of plate p on day d, for the well in row r (also as a number, n) and site s.
PATH_TEMPLATE_BY_IMAGER = {
    "EVOS": "day{d}/Exp{p}_Plate_R_p00_0_{r}01f0{s}d4.TIF",
    "EVOS in D folders": "D{d}/Exp{p}_Plate_R_p00_0_{r}01f0{s}d4.TIF",
    "EVOS time-lapse": "run/Exp{p}_Plate_R_p0{d}_0_{r}01f0{s}d4.TIF",
    "EVOS with no time": "visit {d}/Exp{p}_Plate_R_p00_0_{r}01f0{s}d4.TIF",
    "Incucyte": "export/VID{p}_{r}1_{s}_0{d}d00h00m.tif",
    "Incucyte by the clock": "phase/VID{p}_{r}1_{s}_2024y03m0{d}d_09h0{n}m.jpg",
    "Incucyte archive": "2403/0{d}/0900/61{p}/{r}1-{s}-Ph.tif",
    "Celigo": "35{p}_Scan_3-{d}-2024-9-49-51-AM_Well_{r}1_Ch{s}_1um.tiff",
    "Celigo with position": "Plate {p}/day {d}/Well_{r}1_Xmm0.{s}_Ymm-0.9_Ch1_1um.tiff",
    "Opera": "Screen{p}__2024-03-0{d}T09_15_00-Measurement {d}/Images/r0{n}c01f0{s}p01-ch1sk1fk1fl1.tiff",
    "Opera time-lapse": "Screen{p}/Images/r0{n}c01f0{s}p01-ch1sk{d}fk1fl1.tiff",
    "ImageXpress": "402{p}/TimePoint_{d}/val screen_{r}01_s{s}_w1" + GUID_PREFIX + "{d}.tif",
    "ImageXpress by prefix": "day{d}/screen {p}_{r}01_s{s}_w1.tif",
    "ImageXpress HCS.ai": "lot {p}/scan_t{d}_{r}01_s{s}_w0_z1.tif",
    "Cytation": "Plate {p}/day{d}/{r}1_01_1_{s}_Phase Contrast_001.tif",
    "Cytation by date": "24030{d}_091500_Plate {p}/{r}1_01_1_{s}_Phase Contrast_001.tif",
    "Cytation, second form": "Plate {p}/{r}1_{s}Z1_Bright Field_1_00{d}_.tif",
    "By hand": "D{d}/plate{p}_{r}1_site{s}.png",
}
EVOS_PATH = "{}/Exp7_Plate_R_p00_0_{}f00d4.TIF"
CYTATION_PATH = "{}/{}_01_1_1_Phase Contrast_001.tif"


@pytest.fixture
def project(workspace_path):
    return create_test_project()


@pytest.fixture
def input_directory(tmp_path):
    return tmp_path / "lab"


def apply_csv_layout(project, text, vessel_key=None, **options):
    return apply_layout(
        project, read_layout(project, "layout.csv", text.encode(), vessel_key, **options), "Bo"
    )


def get_lines_by_well(project):
    return {
        (location.plate, location.well): location.line for location in get_image_locations(project).values()
    }


@pytest.mark.parametrize("imager", PATH_TEMPLATE_BY_IMAGER)
@settings(max_examples=2)
@given(random=st.randoms(use_true_random=True))
def test_sync_cultures_is_independent_of_import_order_and_batching(
    workspace_path, input_directory, imager, random
):
    expected_by_path = {
        PATH_TEMPLATE_BY_IMAGER[imager].format(p=plate_number, d=day, r=row_letter, n=row_number, s=site): (
            plate_number,
            day,
            f"{row_letter}01",
        )
        for plate_number in (1, 2)
        for day in (2, 3, 4)
        for row_number, row_letter in enumerate("AB", 1)
        for site in (1, 2)
    }
    reference_project = create_test_project()
    for day in (2, 3, 4):
        # In half of the cases all files have the same modification time, as after copying.
        modified_at = MONDAY + timedelta(day if "no time" in imager or len(imager) % 2 else 0)
        import_placeholder_files(
            reference_project,
            input_directory,
            [path for path in expected_by_path if expected_by_path[path][1] == day],
            modified_at=modified_at,
        )
    project, remaining_paths = (
        create_test_project(),
        random.sample(sorted(expected_by_path), len(expected_by_path)),
    )
    while remaining_paths:
        directories = remaining_paths[0].split("/")[:-1]
        subdirectory = "/".join(directories[: random.randint(0, len(directories))])
        # Some files are imported twice, from different directories.
        batch_paths = [
            path for path in expected_by_path if path.startswith(subdirectory) and random.random() < 0.4
        ] + remaining_paths[:1]
        import_placeholder_files(project, input_directory, batch_paths, subdirectory)
        remaining_paths = [path for path in remaining_paths if path not in batch_paths]
    assert get_wells_by_plate_and_time(project) == get_wells_by_plate_and_time(reference_project)
    assert [list(times.values()) for times in get_wells_by_plate_and_time(project).values()] == [
        [["A01"] * 2 + ["B01"] * 2] * 3
    ] * 2
    counted_locations = [location for location in get_image_locations(project).values() if location.counted]
    expected_locations = [
        next(expected for path, expected in expected_by_path.items() if location.path.endswith(path))
        for location in counted_locations
    ]
    assert [
        expected
        for _, expected in sorted(
            zip(
                [(location.plate, location.rank, location.well) for location in counted_locations],
                expected_locations,
                strict=True,
            )
        )
    ] == sorted(expected_locations)


def test_sync_cultures_groups_one_pass_over_plate_into_one_scan(project, input_directory):
    well_times = [("A01", "1000"), ("A01", "1001"), ("A02", "1006"), ("A01", "1015"), ("A02", "1400")]
    import_placeholder_files(
        project,
        input_directory,
        [f"plate1_well{well}_20240301_{clock_time}00.tif" for well, clock_time in well_times],
    )
    scans = {time[-5:]: wells for time, wells in get_wells_by_plate_and_time(project)["plate1"].items()}
    assert scans == {"10:00": ["A01", "A01", "A02"], "10:15": ["A01"], "14:00": ["A02"]}


def test_sync_cultures_finds_later_scans_in_directory_named_after_first_day(project, input_directory):
    for day in range(3):
        import_placeholder_files(
            project,
            input_directory,
            [f"2024-03-04 trial/Exp_R_p0{day}_0_A01f00d4.TIF"],
            modified_at=MONDAY + timedelta(day),
        )
    hours = [location.hours for location in PlacementRepository(project.database).list_locations()]
    assert [scan_hours - hours[0] for scan_hours in hours] == [0, 24, 48]


def test_sync_cultures_separates_same_plate_name_in_two_experiments(project, input_directory):
    for day, experiment in enumerate(["Exp A", "Exp B"]):
        import_placeholder_files(
            project,
            input_directory,
            [CYTATION_PATH.format(f"{experiment}/Plate 1/day2", "A1")],
            modified_at=MONDAY + timedelta(day),
        )
    assert get_wells_by_plate_and_time(project) == {
        "Plate 1": {"day 2": ["A01"]},
        "Exp B/Plate 1": {"day 2": ["A01"]},
    }


def test_sync_cultures_merges_control_directories_into_one_plate(project, shared_data):
    for source in discover_images([shared_data / "bbbc013-gfp-controls"]):
        if "Channel1" in source.name:
            record_import(project, project.samples.add_image(source.name, source.path.stem[-4:])[0], source)
    sync_cultures(project)
    ((name, times),) = get_wells_by_plate_and_time(project).items()
    assert (name[:7], [len(set(wells)) for wells in times.values()]) == ("bbbc013", [24])


def test_sync_cultures_places_flask_in_one_well_and_leaves_photographs_unplaced(project, input_directory):
    flask_paths = [
        f"UD_038_C3_P17_D{day}_FL1_VIEW{site}_2015092{day}_45{day}{site}.jpg"
        for day in (2, 3)
        for site in (1, 2)
    ]
    import_placeholder_files(project, input_directory, [*flask_paths, "day2/IMG_0001.jpg", "H9/IMG_0002.jpg"])
    assert get_wells_by_plate_and_time(project) == {
        "UD_038_C3_P17 FL1": {"day 2": ["A01"] * 2, "day 3": ["A01"] * 2}
    }
    assert PlacementRepository(project.database).count_unplaced() == 2


def test_assign_images_to_well_keeps_exif_times(project, input_directory):
    input_directory.mkdir()
    for index, exif_time in enumerate(["2024:03:04 09:00:00", "2024:03:04 09:20:00", "2024:03:05 10:00:00"]):
        exif = Image.Exif()
        exif[0x8769] = {0x9003: exif_time}
        Image.new("L", (8, 8)).save(input_directory / f"IMG_000{index}.jpg", exif=exif)
    for source in discover_images([input_directory]):
        record_import(project, project.samples.add_image(source.name, source.path.stem[-1])[0], source)
    assign_images_to_well(project, [1, 3], "Six", "a1", "Ann")
    change_id = assign_images_to_well(project, [2], "six", "B2", "Ann")
    assert get_wells_by_plate_and_time(project) == {
        "Six": {"2024-03-04 09:00": ["A01", "B02"], "2024-03-05 10:00": ["A01"]}
    }
    undo_change(project, change_id, "Ann")
    assert [location.name for location in PlacementRepository(project.database).list_unplaced()] == [
        "IMG_0001.jpg"
    ]


def test_apply_layout_targets_named_plate(project, input_directory):
    import_placeholder_files(
        project,
        input_directory,
        [CYTATION_PATH.format(f"Plate {plate_number}", "A1") for plate_number in (1, 2)],
    )
    apply_csv_layout(project, "plate,well,line\nPlate1,A1,H9\n", "plate2")
    apply_csv_layout(project, "plate,well,line\nPlate 3,A1,H1\n", "plate2")
    import_placeholder_files(project, input_directory, [CYTATION_PATH.format("Plate 3", "A1")], "Plate 3")
    assert get_lines_by_well(project) == {
        ("Plate 1", "A01"): "H9",
        ("Plate 2", "A01"): "",
        ("Plate 3", "A01"): "H1",
    }
    with pytest.raises(InvalidTableError):
        apply_csv_layout(project, "well,line\nA1,H9\n")


@pytest.mark.parametrize(
    "table",
    [
        "Well,iPSC line,Passage #,Operator name,Date\nA1,H9,P31,Ann,2024-03-01\n",
        "file,line,passage,operator,date\n"
        + "".join(f"{EVOS_PATH.format(day, 'A01')},H9,31,Ann,2024-03-01\n" for day in ("day2", "day3")),
    ],
)
def test_apply_layout_treats_date_as_seeding_date(project, input_directory, table):
    import_placeholder_files(
        project, input_directory, [EVOS_PATH.format(day, "A01") for day in ("day2", "day3")]
    )
    apply_csv_layout(project, table)
    assert get_wells_by_plate_and_time(project) == {"Exp7_Plate": {"day 2": ["A01"], "day 3": ["A01"]}}
    (culture,) = CultureRepository(project.database).get_culture_table().itertuples()
    assert (culture.line, culture.passage, culture.operator, culture.seeded) == (
        "H9",
        "31",
        "Ann",
        "2024-03-01",
    )


def test_manual_correction_overrides_later_layout(project, input_directory):
    _, image_ids = import_placeholder_files(
        project, input_directory, [EVOS_PATH.format("day2", well) for well in ("A01", "A02")] + ["IMG_1.jpg"]
    )
    correct_images(project, {image_ids[0]: {"well": "b1"}}, "Ann")
    correct_wells(project, "exp7plate", {"A02": {"line": "Mine"}}, "Ann")
    apply_csv_layout(
        project, f"file,well,plate\n{EVOS_PATH.format('day2', 'A01')},C1,\nIMG_1.jpg,C2,Exp7_Plate\n"
    )
    apply_csv_layout(project, ",1,2,3\nA,x,y\nB,H9\nC,,H1\n")
    assert {well: line for (_, well), line in get_lines_by_well(project).items()} == {
        "B01": "H9",
        "A02": "Mine",
        "C02": "H1",
    }
    with pytest.raises(InvalidParameterError):
        correct_images(project, {image_ids[0]: {"well": "c3"}, image_ids[1]: {"well": "Z99"}}, "Ann")
    assert get_image_locations(project)[image_ids[0]].well == "B01"


@pytest.mark.parametrize(
    "table", ["plate,well,line\nMine,A1,H9\n", f"file,plate,line\n{EVOS_PATH.format('day2', 'A01')},Mine,H9"]
)
def test_rename_plate_keeps_lines_and_later_scans(project, input_directory, table):
    import_placeholder_files(project, input_directory, [EVOS_PATH.format("day2", "A01")], "day2")
    layout_change_id = apply_csv_layout(project, table, "exp7plate")
    import_placeholder_files(project, input_directory, [EVOS_PATH.format("day3", "A01")], "day3")
    assert get_wells_by_plate_and_time(project) == {"Mine": {"day 2": ["A01"], "day 3": ["A01"]}}
    assert [location.line for location in get_image_locations(project).values()] == ["H9", "H9"]
    rename_change_id = rename_plate(project, "mine", "Again", "Ann")
    assert get_lines_by_well(project) == {("Again", "A01"): "H9"}
    for change_id in (rename_change_id, layout_change_id, layout_change_id):
        undo_change(project, change_id, "Ann")
    assert get_lines_by_well(project) == {("Exp7_Plate", "A01"): ""}
    assert len(CultureRepository(project.database).list_vessels()) == 1


def test_preview_layout_lists_changes_without_storing_them(project, input_directory):
    import_placeholder_files(project, input_directory, [EVOS_PATH.format("day2", "A01")])
    content = b"well,Donor,Notes\nA1,H9,\n"
    assert read_layout(project, "t.csv", content).unused_columns == ["Donor"]
    plate_layout = read_layout(project, "t.csv", content, roles={"Donor": "line"})
    assert preview_layout(project, plate_layout).to_numpy().tolist() == [
        ["Exp7_Plate", "A01", "line", "", "H9", 1]
    ]
    assert get_lines_by_well(project) == {("Exp7_Plate", "A01"): ""}
    assert [bool(apply_layout(project, plate_layout, "Bo")) for _ in range(2)] == [True, False]
    assert preview_layout(project, plate_layout).empty


def test_delete_batch_removes_images_from_plate_unless_regraded(project, input_directory):
    batches = [
        import_placeholder_files(project, input_directory, [EVOS_PATH.format(day, "A01")], day)
        for day in ("day2", "day3")
    ]
    regraded_batch = project.results.add_batch("day2", None, "Ann")
    project.results.add(regraded_batch.id, [GradingResult("a", "ungraded", image_id=batches[0][1][0])])
    for batch, _ in batches:
        delete_batch(project, batch.id, "Ann")
    assert get_wells_by_plate_and_time(project) == {"Exp7_Plate": {"day 2": ["A01"]}}
    delete_batch(project, regraded_batch.id, "Ann")
    assert not CultureRepository(project.database).list_vessels()


def test_sync_cultures_recovers_days_and_details_of_format_1_project(tmp_path, input_directory):
    connection = sqlite3.connect(tmp_path / DATABASE_NAME)
    MIGRATIONS[1][0](connection)
    connection.execute("INSERT INTO project VALUES ('Old', '', 0, '{}')")
    details = '{"plate": "Mine", "line": "H9", "group": "g", "site": "-"}'
    for day in (2, 3):
        name, imported_at = "Exp7_Plate_R_p00_0_A01f00d4.TIF", f"2024-03-0{day}T09:00:00+00:00"
        connection.execute(
            "INSERT INTO images VALUES (?1, ?2, ?1, 0, '', ?3, ?4)", (day, name, imported_at, details)
        )
        connection.execute(
            "INSERT INTO batches VALUES (?1, 'day' || ?1, NULL, ?2, 'Ann')", (day, imported_at)
        )
        connection.execute(
            "INSERT INTO results VALUES (?1, ?1, ?1, NULL, '', 'ungraded', '', NULL, '', '{}', 0, 0)", (day,)
        )
    connection.executescript("PRAGMA user_version = 1")
    connection.close()
    project = Project(tmp_path)
    sync_cultures(project)
    assert [(location.line, location.site) for location in get_image_locations(project).values()] == [
        ("H9", None)
    ] * 2
    import_placeholder_files(project, input_directory, [EVOS_PATH.format("day4", "A01")], "day4")
    assert get_wells_by_plate_and_time(project) == {"Mine": {f"day {day}": ["A01"] for day in (2, 3, 4)}}
    assert {location.line for location in get_image_locations(project).values()} == {"H9"}
    assert project.samples.get_image(2).metadata == {"group": "g"}


def test_classify_batch_reads_directory_name_of_upload_zip_and_path(project, input_directory):
    project.update_settings(template="crystallisation")
    for day in (2, 3, 4):
        (input_directory / f"day{day}").mkdir(parents=True)
        Image.new("L", (64, 64), day).save(input_directory / EVOS_PATH.format(f"day{day}", "A01"))
    name = EVOS_PATH.format("day3", "A01")
    upload_directory = save_uploads(
        project, [(name, io.BytesIO((input_directory / name).read_bytes()))], "Ada"
    )
    for path in (
        shutil.make_archive(input_directory / "day4", "zip", input_directory / "day4"),
        upload_directory,
        input_directory / "day2",
        input_directory / "day3",
    ):
        classify_batch(project, batch=create_batch(project, "Added", "Ann").id, paths=[path])
    assert get_wells_by_plate_and_time(project) == {
        "Exp7_Plate": {f"day {day}": ["A01"] for day in (2, 3, 4)}
    }
