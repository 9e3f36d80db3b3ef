import doctest
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellqc.metadata import well_locations
from cellqc.metadata.times import parse_time
from cellqc.metadata.well_locations import normalize_well_name, parse_location, parse_locations

GUID = "E75611A2-A874-4065-BDAC-EE2467105EEB"
# name: plate, well, site, channel, time
EXPECTED_LOCATIONS = {
    "LiveDead2_Plate_R_p00_0_A01f00d0.TIF": ("LiveDead2_Plate", "A01", 0, "0", "time 0"),
    "my scan_TR2_p03_z05_0_H12f11d4.tif": ("my scan", "H12", 11, "4", "time 3"),
    "day2/iPSC_Plate_R_p00_0_B02f01d4.TIF": ("iPSC_Plate", "B02", 1, "4", "day 2"),
    "VID1630_C4_1_01d23h34m.tif": ("VID1630", "C04", 1, "", "1d 23:34"),
    "red/VID1252_B2_1_2021y08m08d_00h00m.jpg": ("VID1252", "B02", 1, "red", "2021-08-08 00:00"),
    "phase_exp_1_H9_2_00d04h00m.png": ("exp_1", "H09", 2, "phase", "0d 04:00"),
    "2108/09/1430/612/A1-1-Ph.tif": ("612", "A01", 1, "Ph", "2021-08-09 14:30"),
    "3500004991_Scan_2-4-2022-6-49-51-PM_Well_A1_Ch1_1um.tiff": (
        "3500004991",
        "A01",
        None,
        "1",
        "2022-02-04 18:49",
    ),
    "Well_C2_Xmm0.987_Ymm-0.999_Ch1_1um.tiff": ("", "C02", None, "1", None),
    "P7/Images/r02c04f01p09-ch2sk3fk1fl1.tiff": ("P7", "B04", 1, "2", "time 3"),
    f"val screen_B02_s1_w3{GUID}.tif": ("val screen", "B02", 1, "3", None),
    f"4025/TimePoint_2/ZStep_1/val_B02_w11{GUID[1:]}.TIF": ("4025", "B02", None, "1", "time 2"),
    "screen_P24.tif": ("screen", "P24", None, "", None),
    "lot 5/scan_t1_C05_s0_w0_z1.tif": ("lot 5", "C05", 0, "0", "time 1"),
    "P1/A1_01_1_3_Phase Contrast_001.tif": ("P1", "A01", 3, "Phase Contrast", None),
    "B12_-1_2_1_GFP (469,525)_001.tif": ("", "B12", 1, "GFP (469,525)", None),
    "A1_1Z4_DAPI_1_003_.tif": ("", "A01", 1, "DAPI", "time 3"),
    "AS_09125_050116030001_D03f00d0.tif": ("AS_09125_050116030001", "D03", 0, "0", None),
    "Channel1-25-C-01.tif": ("", "C01", None, "1", None),
    "Plate 2/Day 3/B4/site2.png": ("Plate 2", "B04", 2, "", "day 3"),
    "plate1_well_b-3_48h.png": ("plate1", "B03", None, "", "48 h"),
    "plate1_B2_D3.png": ("plate1", "B02", None, "", "day 3"),
    "B03.czi [scene 2, time 4]": ("", "B03", 2, "", "time 4"),
    "IMG_0001.jpg": ("", "", None, "", None),
    "UDID_038_C3_P17_MONO_D2_FL1_VIEW1_20150923_4548.jpg": ("", "", 1, "", "day 2"),
    "IMG_20150923_154801.jpg": ("", "", None, "", "2015-09-23 15:48"),
}


@pytest.mark.parametrize("name", EXPECTED_LOCATIONS)
def test_parse_location_reads_imager_and_free_form_names(name):
    location = parse_location(name)
    assert (
        location.plate,
        location.well,
        location.site,
        location.channel,
        location.time and location.time.label,
    ) == EXPECTED_LOCATIONS[name]


def test_parse_location_doctest_passes():
    assert doctest.testmod(well_locations) == (0, 2)


def test_parse_locations_distinguishes_wells_from_lines_and_days():
    assert {
        location.well for location in parse_locations(["H9_1.png", "H1_1.png", "x_D14.png", "y_P17.png"])
    } == {""}
    assert [location.well for location in parse_locations(["H9_1.png", "A1_1.png"])] == ["H09", "A01"]


def test_parse_locations_prefers_table_cells_to_name():
    (location,) = parse_locations(["V_C4_1_01d23h34m.tif"], [{"well": "b3", "time": "Day 10"}])
    assert (location.plate, location.well, location.time) == ("V", "B03", (240, "day 10"))


def test_parse_time_sorts_chronologically_and_round_trips_labels():
    texts = [
        "4 h",
        "d1",
        "01d23h34m",
        "day 2",
        "10 days",
        "week 2",
        "2021-08-08",
        "8 Aug 2021 14:00",
        "9.8.2021",
    ]
    times = [parse_time(text) for text in texts]
    assert times == sorted(times)
    assert [parse_time(time.label) for time in times] == times


@pytest.mark.parametrize(
    ("text", "well"), [("r16c24", "P24"), (" b-3", "B03"), ("A25", ""), ("Q1", ""), ("A0", "")]
)
def test_normalize_well_name_accepts_only_valid_wells(text, well):
    assert normalize_well_name(text) == well


NAME_FRAGMENTS = [fragment for name in EXPECTED_LOCATIONS for fragment in re.split(r"(?<=[_/-])", name)] + [
    "²",
    "٣",
    "9" * 5000,
    "\n",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(NAME_FRAGMENTS) | st.text(max_size=4), max_size=8).map("".join))
def test_parse_location_accepts_any_name(name):
    location = parse_location(name)
    assert location.well == normalize_well_name(location.well)
    assert (time := parse_time(name)) is None or time.label


@pytest.mark.parametrize("pattern", ["{}.png", "scan_{}.tif", "monday/{}_s1.tif"])
@pytest.mark.parametrize("rows", ["ABCD", "ABCDEFGH", "ABCDEFGHIJKLMNOP"])
def test_parse_locations_keeps_every_row_of_full_plate(pattern, rows):
    wells = [f"{row}{column:02}" for row in rows for column in range(1, 7)]
    locations = parse_locations([pattern.format(well) for well in wells])
    assert [(location.well, location.time) for location in locations] == [(well, None) for well in wells]
