import logging
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from cellqc import cli
from cellqc.core import logging as application_log
from cellqc.core.errors import InvalidParameterError
from cellqc.core.logging import LOG_FILE_NAME, WorkspaceLogHandler
from cellqc.core.resources import get_dashboard_directory

WRITER_SCRIPT = """
import logging, sys
from cellqc.core.logging import configure_logging
configure_logging()
for index in range(200):
    logging.getLogger("cellqc.test").info("%s-%d", sys.argv[1], index)
"""


def emit_message(message):
    WorkspaceLogHandler().handle(logging.makeLogRecord({"msg": message}))


@pytest.fixture
def log_path(workspace_path, monkeypatch):
    workspace_path.mkdir()
    monkeypatch.setattr(logging.getLogger("cellqc"), "handlers", [])
    return workspace_path / LOG_FILE_NAME


def test_log_handler_keeps_the_newest_records_within_the_size_limit(log_path, monkeypatch):
    monkeypatch.setattr(application_log, "MAX_LOG_BYTES", 100)
    messages = [f"record {index:03} µ" for index in range(100)]
    for message in messages:
        emit_message(message)
    paths = sorted(log_path.parent.iterdir(), reverse=True)
    assert [path.name for path in paths] == ["cellqc.log.1", "cellqc.log"]
    assert all(path.stat().st_size < 120 for path in paths)
    lines = [line for path in paths for line in path.read_text(encoding="utf-8").splitlines()]
    assert lines == messages[-len(lines) :]


def test_log_handler_appends_while_the_file_cannot_be_rotated(log_path, monkeypatch):
    def raise_permission_error(self, target):
        raise PermissionError

    monkeypatch.setattr(application_log, "MAX_LOG_BYTES", 1)
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    emit_message("first")
    emit_message("second")
    assert log_path.read_text().split() == ["first", "second"]


def test_log_handler_does_not_create_the_workspace(workspace_path, capsys):
    emit_message("dropped")
    assert not workspace_path.exists() and not capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="appends are not atomic on Windows")
def test_configure_logging_keeps_the_records_of_concurrent_processes(log_path):
    processes = [subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, name]) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    messages = [line.split()[-1] for line in log_path.read_text().splitlines()]
    assert sorted(messages) == sorted(f"{name}-{index}" for name in "abc" for index in range(200))


def test_import_configures_no_handler():
    script = "import logging, cellqc.api, cellqc.cli; assert not logging.getLogger('cellqc').hasHandlers()"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("error", "expected_exception", "has_traceback"),
    [(InvalidParameterError("no such recipe"), SystemExit, False), (KeyError("a defect"), KeyError, True)],
)
def test_main_logs_a_traceback_only_for_an_unexpected_error(
    log_path, monkeypatch, error, expected_exception, has_traceback
):
    def raise_error():
        raise error

    monkeypatch.setattr(cli, "app", raise_error)
    with pytest.raises(expected_exception):
        cli.main()
    assert error.args[0] in log_path.read_text()
    assert ("Traceback" in log_path.read_text()) == has_traceback


def test_version_option_prints_the_package_version():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    output = subprocess.check_output([sys.executable, "-m", "cellqc", "--version"], text=True)
    assert output.split() == ["cellqc", pyproject["project"]["version"]]


def test_dashboard_logs_an_uncaught_exception(log_path, monkeypatch):
    from streamlit.testing.v1 import AppTest

    monkeypatch.setattr("cellqc.ui.common.page.list_projects", lambda: 1 / 0)
    app = AppTest.from_file(get_dashboard_directory() / "app.py", default_timeout=60).switch_page(
        "pages/projects.py"
    )
    assert app.run().exception
    assert "Traceback" in log_path.read_text() and "ZeroDivisionError" in log_path.read_text()
