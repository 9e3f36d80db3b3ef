"""In format 2 a labeling session has a queue, and each step of its undo stack names its view."""

import json
import sqlite3


def upgrade(connection: sqlite3.Connection) -> None:
    for record_id, body in connection.execute(
        "SELECT id, body FROM records WHERE kind = 'labelling desk'"
    ).fetchall():
        session = json.loads(body)
        session["queue"] = session.pop("batch")
        session["trail"] = [step | {"view": "queue", "deed": "answered"} for step in session["trail"]]
        connection.execute("UPDATE records SET body = ? WHERE id = ?", (json.dumps(session), record_id))
