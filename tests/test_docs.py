import re
from pathlib import Path

import pytest
from typer.main import get_command

from cellqc import api
from cellqc.cli import app
from tests.conftest import write_stripes

ROOT = Path(__file__).resolve().parents[1]
DOC_PATHS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def read_text(path):
    return path.read_text(encoding="utf-8")


def list_links(page):
    """Return the target file and heading of each relative link in `page`."""
    matches = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_text(page))
    return [((page.parent / file).resolve() if file else page, heading) for file, heading in matches]


def list_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    prose = re.sub(r"```.*?```", "", read_text(page), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", DOC_PATHS, ids=lambda page: str(page.relative_to(ROOT)))
def test_docs_links_resolve(page):
    broken_links = [
        (file.name, heading)
        for file, heading in list_links(page)
        if not file.exists() or (heading and heading not in list_heading_anchors(file))
    ]
    assert broken_links == []


def test_readme_links_every_guide():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in list_links(ROOT / "README.md")}


def test_docs_images_are_referenced_and_small():
    image_paths = {ROOT / "docs" / "demo.png", *ROOT.glob("docs/pictures/*")}
    assert image_paths <= {file for page in DOC_PATHS for file, _ in list_links(page)}
    assert sum(image_path.stat().st_size for image_path in image_paths) < 2_000_000


def test_docs_list_every_command_and_only_existing_options():
    commands = get_command(app).commands
    assert [name for name in commands if f"`{name}" not in read_text(ROOT / "docs" / "cli.md")] == []
    for page in DOC_PATHS:
        for name, arguments in re.findall(
            r"\bcellqc ([a-z]+)( [^`\n#]*)", re.sub(r"from cellqc import", "", read_text(page))
        ):
            valid_options = {option for parameter in commands[name].params for option in parameter.opts}
            assert set(re.findall(r"--[a-z-]+", arguments)) <= valid_options | {"--help"}, (page.name, name)


def test_docs_api_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_stripes(tmp_path / "labelled")
    write_stripes(tmp_path / "plate", count=1, seed=1)
    guide = read_text(ROOT / "docs" / "api.md")
    for example in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(example, {})
    assert "fine/img1000.png" in capsys.readouterr().out
    assert all(
        callable(getattr(api, name)) for name in re.findall(r"(?:^\| |, )`(\w+)\(", guide, re.MULTILINE)
    )
    assert "fine/img1000.png" in api.report("plate")
