"""Format 2 refers to classes by id, and renames the texture segmenter."""

import json
import sqlite3
import zipfile
from contextlib import suppress
from pathlib import Path

from cellqc.compat.documents_1 import rename_texture_segmenter
from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
ALTER TABLE classes ADD description TEXT NOT NULL DEFAULT '';
ALTER TABLE classes ADD deleted INTEGER NOT NULL DEFAULT 0;
CREATE TABLE class_examples (
    sample INTEGER PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
    class INTEGER NOT NULL REFERENCES classes
);
-- The class that each of a model's own names stands for. One such as "not good" stands for none.
CREATE TABLE model_classes (
    model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
    name TEXT NOT NULL,
    class INTEGER REFERENCES classes,
    PRIMARY KEY (model, name)
);
UPDATE samples SET finder = 'texture-colonies' WHERE finder = 'colonies';
"""
_COPIED_SETTING_KEYS = (
    *("template", "synthetic", "recipe", "regions", "finder_settings", "depth", "nucleus", "protein"),
    *("groups", "feared_error", "well_limit", "pixel_size_um"),
)


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
    rows = connection.execute("SELECT * FROM classes ORDER BY merged_into IS NULL, id")
    class_ids = {row["name"].casefold(): row["merged_into"] or row["id"] for row in rows}

    def find_class_id(name: str) -> int | None:
        return class_ids.get(" ".join(name.split()).casefold())

    directory = Path(connection.execute("PRAGMA database_list").fetchone()["file"]).parent
    for model_id, content_hash in connection.execute("SELECT id, content FROM models").fetchall():
        connection.executemany(
            "INSERT INTO model_classes VALUES (?, ?, ?)",
            [
                (model_id, name, find_class_id(name))
                for name in _read_model_classes(directory / "files" / content_hash[:2] / content_hash)
            ],
        )
    for (settings_json,) in connection.execute("SELECT settings FROM project").fetchall():
        old_settings = rename_texture_segmenter(json.loads(settings_json))
        new_settings = {
            key: old_settings[key] for key in _COPIED_SETTING_KEYS if old_settings.get(key) not in (None, "")
        }
        if old_settings.get("feared") and all(
            critical_class_ids := [find_class_id(name) for name in old_settings["feared"]]
        ):
            new_settings["feared"] = critical_class_ids
        if "bad_classes" in old_settings:
            new_settings["bad_classes"] = [
                class_id for name in old_settings["bad_classes"] if (class_id := find_class_id(name))
            ]
        # Stored masks and plane indices depend on the image reader of format 1.
        if connection.execute("SELECT 1 FROM images UNION SELECT 1 FROM models").fetchone():
            new_settings["reading"] = 1
        new_settings["labelling_method"] = old_settings.get("labelling method", {})
        new_settings["awaiting_channels"] = {
            key.removeprefix("waiting-"): path
            for key, path in old_settings.items()
            if key.startswith("waiting-") and path
        }
        if segmenter_settings := new_settings.get("finder_settings", {}).pop("colonies", None):
            new_settings["finder_settings"]["texture-colonies"] = segmenter_settings
        connection.execute("UPDATE project SET settings = ?", (json.dumps(new_settings),))
    for table, column in (("records", "body"), ("jobs", "arguments")):
        for row_id, body in connection.execute(f"SELECT id, {column} FROM {table}").fetchall():
            upgraded_json = json.dumps(rename_texture_segmenter(json.loads(body)))
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", (upgraded_json, row_id))


def _read_model_classes(model_path: Path) -> list[str]:
    # A missing or corrupt model file must not prevent the project from opening.
    with (
        suppress(OSError, zipfile.BadZipFile, LookupError, ValueError),
        zipfile.ZipFile(model_path) as archive,
    ):
        return json.loads(archive.read("model.json"))["classes"]
    return []
