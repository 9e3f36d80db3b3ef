"""The rules on pages and commands that import-linter cannot check: attribute access, and the files in `pages/`."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CLIENT_PATHS = sorted(
    [
        ROOT / "app.py",
        *ROOT.glob("pages/*.py"),
        *ROOT.glob("cellqc/ui/**/*.py"),
        *ROOT.glob("cellqc/cli/**/*.py"),
    ]
)
ALLOWED_PROJECT_ATTRIBUTES = {"id", "name"}


def find_storage_access(source):
    """Return each import of storage, and each use of a project's attributes other than its id and name."""
    nodes = list(ast.walk(ast.parse(source)))
    annotated_names = {
        node.arg
        for node in nodes
        if isinstance(node, ast.arg)
        and node.annotation
        and ast.unparse(node.annotation) in ("Project", "Project | None")
    }
    violations = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if any(f"{prefix}{alias.name}".startswith("cellqc.storage") for alias in node.names):
                violations.append(ast.unparse(node))
        elif isinstance(node, ast.Attribute) and node.attr not in ALLOWED_PROJECT_ATTRIBUTES:
            owner_name = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
            if owner_name in ("project", *annotated_names):
                violations.append(ast.unparse(node))
    return violations


@pytest.mark.parametrize(
    "source",
    [
        "from cellqc.storage.jobs import JobRepository",
        "from cellqc import storage",
        "project.jobs.get_latest('train')",
        "self.project.update_settings(depth='max')",
        "def show(other: Project): other.directory",
    ],
)
def test_find_storage_access_reports_a_violation(source):
    assert len(find_storage_access(source)) == 1


def test_pages_and_commands_do_not_access_storage():
    violations = {
        path.relative_to(ROOT).as_posix(): matches
        for path in CLIENT_PATHS
        if (matches := find_storage_access(path.read_text(encoding="utf-8")))
    }
    assert violations == {}
