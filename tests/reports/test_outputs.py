import csv
import os
import stat
import zipfile

import numpy as np
import openpyxl
import pytest
from PIL import Image

from cellqc.core.errors import InvalidOutputError
from cellqc.reports.outputs import check_outputs, write_png, write_report, write_table

ROWS = [{"file": "a.png", "grade": "good", "in_training": False}]


def get_rejection_cause(*inputs, **outputs):
    with pytest.raises(InvalidOutputError) as error_info:
        check_outputs(inputs, **outputs)
    return error_info.value.cause


def test_check_outputs_creates_no_files(tmp_path):
    check_outputs(table=[tmp_path / "new" / "a.csv", None], report=tmp_path / "a.html")
    assert not list(tmp_path.iterdir())


def test_check_outputs_rejects_aliases_of_inputs_and_outputs(tmp_path):
    (table := tmp_path / "a.csv").write_text("x")
    os.link(table, tmp_path / "b.csv")
    assert get_rejection_cause(table, table=tmp_path / "b.csv") == "input"
    assert get_rejection_cause(table=[tmp_path / "c.csv", tmp_path / "new" / ".." / "C.CSV"]) == "twice"
    assert get_rejection_cause(table=tmp_path / "masks", image=tmp_path / "masks" / "a.png") == "twice"


def test_check_outputs_rejects_unwritable_paths(tmp_path):
    (table := tmp_path / "a.csv").write_text("x")
    assert get_rejection_cause(table=tmp_path) == "not a file"
    assert get_rejection_cause(table=table / "b.csv") == "folder"
    assert (
        get_rejection_cause(table=tmp_path / "a.xls")
        == get_rejection_cause(report=tmp_path / "a.xlsx")
        == "name"
    )
    table.chmod(stat.S_IREAD)
    assert get_rejection_cause(table=table) == "read-only"


def test_check_outputs_rejects_table_open_in_excel(tmp_path):
    write_table(table := tmp_path / "a.xlsx", ROWS)
    if os.name == "nt":
        import _winapi

        file_handle = _winapi.CreateFile(str(table), _winapi.GENERIC_READ, 1, 0, _winapi.OPEN_EXISTING, 0, 0)
        assert get_rejection_cause(table=table) == "open"
        _winapi.CloseHandle(file_handle)
    else:
        (tmp_path / "~$a.xlsx").touch()
        assert get_rejection_cause(table=table) == "open"


def test_check_outputs_replaces_only_outputs_of_same_kind(tmp_path):
    labels = np.arange(12, dtype=np.uint16).reshape(3, 4) * 1000
    for _ in range(2):
        write_table(tmp_path / "a.csv", ROWS)
        write_table(tmp_path / "a.xlsx", ROWS)
        write_report(tmp_path / "a.html", "<p>µ</p>")
        write_png(tmp_path / "mask.png", labels)
    assert np.array_equal(np.asarray(Image.open(tmp_path / "mask.png")), labels)
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", "{}")
    check_outputs(model=tmp_path / "model")
    assert (
        get_rejection_cause(table=tmp_path / "model")
        == get_rejection_cause(report=tmp_path / "a.csv")
        == "foreign"
    )

    Image.fromarray(labels).save(tmp_path / "photo.png")
    (tmp_path / "labels.csv").write_text("Graded by Ann\nImage;Grade\na.png;good\n")
    openpyxl.load_workbook(tmp_path / "a.xlsx").save(tmp_path / "a.xlsx")
    assert get_rejection_cause(image=tmp_path / "photo.png") == "foreign"
    assert (
        get_rejection_cause(table=tmp_path / "labels.csv")
        == get_rejection_cause(table=tmp_path / "a.xlsx")
        == "foreign"
    )


def test_write_table_keeps_existing_file_on_failure(tmp_path):
    write_table(table := tmp_path / "a.csv", ROWS)
    with pytest.raises(ZeroDivisionError):
        write_table(table, ({"file": 1 / count} for count in (1, 0)), ["file"])
    assert next(csv.DictReader(table.read_text().splitlines()))["grade"] == "good"
    assert list(tmp_path.iterdir()) == [table]


def test_write_table_preserves_cell_types_in_workbook(tmp_path):
    values = ["=1+1", "007", "#N/A", "细胞", np.float32(0.5), np.int64(3), True, None]
    write_table(tmp_path / "a.XLSX", [{"=name": value, "gap": np.nan} for value in [*values, "a\x07"]])
    sheet = openpyxl.load_workbook(tmp_path / "a.XLSX").active
    assert [cell.value for cell in sheet["A"]] == ["=name", *values, "a?"]
    assert {cell.data_type for cell in sheet["A"][:5]} == {"s"}
    assert {cell.value for cell in sheet["B"][1:]} == {None}
