"""The base class of the repositories, each of which reads and writes a group of a project's tables."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from cellqc.storage.database import Database


def build_id_condition(column: str, ids: Iterable[int] | None) -> str:
    """Return the SQL condition that `column` is in `ids`. None matches every row."""
    return "true" if ids is None else f"{column} IN ({','.join(str(int(row_id)) for row_id in ids)})"


class Repository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self.database.query(sql, values)

    def execute(self, sql: str, *values: Any) -> int:
        return self.database.execute(sql, values)
