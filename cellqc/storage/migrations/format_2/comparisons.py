"""Format 2 stores the ids of its classes with each comparison."""

import json
import sqlite3


def upgrade(connection: sqlite3.Connection) -> None:
    # A former name is a row of its own, so names from before a rename are found too.
    rows = connection.execute("SELECT * FROM classes ORDER BY merged_into IS NULL, id")
    class_ids = {row["name"].casefold(): row["merged_into"] or row["id"] for row in rows}
    select_runs = "SELECT id, body FROM records WHERE kind IN ('comparison', 'model-comparison')"
    for record_id, body_json in connection.execute(select_runs).fetchall():
        body = json.loads(body_json)
        class_names = body["summary"].get("renamed") or body["summary"]["classes"]
        body["classes"] = {
            name: class_ids[name.casefold()] for name in class_names if name.casefold() in class_ids
        }
        connection.execute("UPDATE records SET body = ? WHERE id = ?", (json.dumps(body), record_id))
