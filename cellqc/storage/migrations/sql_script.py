"""Running several SQL statements inside a migration."""

import sqlite3


def run_script(connection: sqlite3.Connection, script: str) -> None:
    """Execute each statement of `script`. Unlike `executescript`, this does not commit, so a migration
    stays atomic.
    """
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
