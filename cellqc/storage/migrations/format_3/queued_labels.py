"""A label records whether it answers an entry of the labeling queue."""

import sqlite3


def upgrade(connection: sqlite3.Connection) -> None:
    connection.execute("ALTER TABLE labels ADD queued INTEGER NOT NULL DEFAULT 0")
