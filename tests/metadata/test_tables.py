"""Label, plate and feature tables give the same result however they were saved."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from cellqc.core.errors import InvalidTableError
from cellqc.io.source import ImageSource
from cellqc.metadata.feature_csv import read_feature_csv
from cellqc.metadata.labels import find_labels
from cellqc.metadata.table_matching import DETAIL_ROLES, join_table
from cellqc.metadata.tables import read_table

NAMES = ["a/one.png", "a/2.png", "b/drei ü.png"]
CLEAN_CSV = "file,label\na/one.png,good\na/2.png,bad\nb/drei ü.png,good\n"


def read_details(path, names):
    return join_table(read_table(path), names, DETAIL_ROLES)


@pytest.fixture
def write_table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return write


def read_labels(path, names=NAMES):
    return find_labels([ImageSource(name, Path(name)) for name in names], path)


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN_CSV.replace(",", separator) for separator in (",", ";", "\t", "|", " , ")),
        *(CLEAN_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",,\r\n,,\r\n"),
        "Colony grades, week 3, by me\nOperator,Sam\n\n" + CLEAN_CSV,
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace("file,label", "File Name,GRADE"),
        CLEAN_CSV.replace("file,label", "Bild,Urteil"),
        CLEAN_CSV.replace("file,label\n", ""),
        CLEAN_CSV.replace(".png", ""),
        CLEAN_CSV.replace("a/", "").replace("2.png", "002"),
        CLEAN_CSV.replace("a/", "C:\\Users\\me\\a\\").replace(".png", ".PNG"),
        CLEAN_CSV.replace("a/", "moved/").replace("b/", "moved/"),
        CLEAN_CSV.replace("ü", "u\u0308"),
        CLEAN_CSV.replace("one.png,good", "one.png, Good "),
        CLEAN_CSV + CLEAN_CSV,
        CLEAN_CSV.replace("bad", "bad."),
    ],
)
def test_find_labels_reads_table_format_variants(write_table, text):
    discovered = read_labels(write_table(text))
    assert (discovered.labels, discovered.notes) == (["good", "bad", "good"], [])


@pytest.mark.parametrize("label", ["良好", "хорошо", "mäßig", "\u22121"])
def test_find_labels_preserves_non_ascii_labels(write_table, label):
    assert read_labels(write_table(f"file,label\n2,{label}\n")).labels[1] == label


def test_find_labels_treats_plus_and_minus_as_classes(write_table):
    assert read_labels(write_table("file,label\none,+\n2,-\ndrei ü,NA\n")).labels == ["+", "-", None]


def test_find_labels_reads_workbook_with_notes_numbers_and_dates(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    for row in [
        ["Grades"],
        [],
        [None, "Image", "Grade", "Date", "Group"],
        [None, 2, 1.0, datetime(2024, 3, 1), 7],
    ]:
        sheet.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    discovered = read_labels(tmp_path / "labels.xlsx")
    assert (discovered.labels, discovered.groups, discovered.details[1]) == (
        [None, "1", None],
        ["", "7", ""],
        {"time": "2024-03-01"},
    )


def test_find_labels_reports_unmatched_ambiguous_and_conflicting_rows(write_table):
    names = ["a/x.png", "b/x.png", "y.png", "z.czi [scene 1]", "z.czi [scene 2]"]
    discovered = read_labels(
        write_table("file,label\nx.png,good\ngone.png,bad\ny.png,good\ny,bad\nz.czi,bad\n"), names
    )
    assert discovered.labels == [None, None, None, "bad", "bad"]
    assert all(
        part in " ".join(discovered.notes)
        for part in ("gone.png (line 3)", "x.png (line 2)", "lines 4 and 5")
    )


def test_find_labels_ignores_row_for_same_name_in_other_directory(write_table):
    discovered = read_labels(
        write_table("file,label\nbad/1.png,bad\ngood/2.png,good\n"), ["good/1.png", "good/2.png"]
    )
    assert discovered.labels == [None, "good"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("file,size,mood\n2.png,1,2\n", "column called label"),
        ("file,label\nother.png,good\n", "No row"),
        ("file,label,Label\n2.png,good,bad\n", "two columns"),
        ("file,label\none.png,good\n2.png,good, but small\ndrei ü,bad\n", "Line 3"),
        ('file,label\n"one.png,good\n2.png,bad\n', "Line 2"),
        (b"\xd0\xcf\x11\xe0" + bytes(500), "CSV or xlsx"),
    ],
)
def test_find_labels_reports_cause_of_invalid_table(write_table, text, cause):
    with pytest.raises(InvalidTableError, match=cause):
        read_labels(write_table(text))


def test_find_labels_tolerates_ambiguous_date(write_table):
    discovered = read_labels(write_table("file,label,date\n2.png,bad,01/02/2024\n"))
    assert (discovered.labels[1], discovered.details[1]) == ("bad", {})
    assert "01/02/2024" in discovered.notes[0]


def test_join_table_matches_by_plate_and_well(write_table):
    names = ["plate1_A01_s1.tif", "plate1_A01_s2.tif", "plate2_A01_s1.tif", "plate2_B02_s1.tif"]
    for text in (
        "Plate,Well,Cell line\n1,a1,H9\nPlate 2,A01,WTC\n2,C3,WTC\n",
        "plate;row;column;line\nplate1;A;1;H9\nplate2;1;01;WTC\nplate2;C;3;WTC\n",
    ):
        join_result = read_details(write_table(text), names)
        assert [cells.get("line") for cells in join_result.details] == ["H9", "H9", "WTC", None]
        assert "C03 (line 4)" in join_result.notes[0]


def test_join_table_infers_day_month_order_from_whole_column(write_table):
    def read_times(first, second):
        join_result = read_details(write_table(f"file,date\none,{first}\n2,{second}\n"), NAMES[:2])
        return [cells["time"] for cells in join_result.details]

    for dates in [
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24"),
        ("1 Feb 2024", "2024/02/13"),
        (45323, 45335),
    ]:
        assert read_times(*dates) == ["2024-02-01", "2024-02-13"]
    with pytest.raises(InvalidTableError, match="Line 2.*01/02/2024"):
        read_times("01/02/2024", "02/02/2024")


@pytest.mark.parametrize(
    "text",
    [
        "area,round,label,group\n1234.5,0.25,good,1\n-2,1e-3,bad,2\n",
        'id,area,round,Label,group,note\n1,"1,234.5",.25,good,1,big\n2,\u22122,0.001,bad,2.0,\n',
        "area;round;label;group\n1.234,5;0,25;good;1\n-2;1,0E-03;bad;2\n",
        '"area","round","label","group"\n"1",1 234.5,0.25,"good",1\n"2",-2,0.001,"bad",2\n',
    ],
)
def test_read_feature_csv_reads_number_format_variants(write_table, text):
    feature_table = read_feature_csv(write_table(text))
    np.testing.assert_allclose(feature_table.values, [[1234.5, 0.25], [-2, 0.001]])
    assert (feature_table.columns, feature_table.labels, feature_table.groups) == (
        ["area", "round"],
        ["good", "bad"],
        ["1", "2"],
    )


def test_read_feature_csv_accepts_table_without_labels(write_table):
    assert read_feature_csv(write_table("area\n1\n")).labels == [None]


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1e99", "big", "1,234"])
def test_read_feature_csv_reports_line_of_invalid_number(write_table, cell):
    with pytest.raises(InvalidTableError, match="Line 3"):
        read_feature_csv(write_table(f"area;label\n1;good\n{cell};bad\n3;bad\n"))


CELLS = [
    "file",
    "label",
    "well",
    "time",
    "row",
    "column",
    "site",
    "2",
    "one",
    "A1",
    "1,5",
    "3/4/25",
    "²",
    "#",
]
TEXTS = st.lists(st.sampled_from([*CELLS, *',,,;"\n\n\r\t']) | st.text(max_size=3), max_size=30).map("".join)


@settings(max_examples=150)
@given(st.sampled_from(["", "file,label,time\n2,", "well,site,label\nA1,"]), TEXTS | st.binary(max_size=40))
def test_read_table_parses_or_rejects_any_content(write_table, prefix, content):
    path = write_table(prefix.encode() + content if isinstance(content, bytes) else prefix + content)
    names = [*NAMES, "x_A01_s1.tif"]
    with suppress(InvalidTableError):
        assert len(read_labels(path, names).labels) == len(names)
    with suppress(InvalidTableError):
        assert len(read_details(path, names).details) == len(names)
    with suppress(InvalidTableError):
        assert np.isfinite(read_feature_csv(path).values).all()


@pytest.mark.parametrize(
    ("last_rows", "expected_row_count"),
    [
        ("Total,3.5,1e3", 2),
        (",Mean:,2\nSD,0.5,1", 2),
        ("average,2,a.png", 3),
        ("average,2,3\naverage,4,5", 4),
    ],
)
def test_read_table_drops_summary_rows_but_keeps_grade_named_average(tmp_path, last_rows, expected_row_count):
    (tmp_path / "table.csv").write_text(f"label,area,skew\ngood,1,2\nbad,2.5,3\n{last_rows}\n")
    assert len(read_table(tmp_path / "table.csv").rows) == expected_row_count
