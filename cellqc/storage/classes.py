"""A project's classes. Names that differ only in letter case or spacing are one class."""

from collections.abc import Iterable

from cellqc.core.errors import InvalidParameterError
from cellqc.storage.repository import Repository

# Maps each class id, merged or not, to its current id (`heir`) and its current name.
CURRENT_CLASSES_CTE = """today AS (
    SELECT c.id, heir.id AS heir, heir.name FROM classes c JOIN classes heir ON heir.id = coalesce(c.merged_into, c.id)
)"""
_IS_ACTIVE = "merged_into IS NULL AND NOT deleted"


def _normalize_name(name: str) -> str:
    if not name.strip():
        raise InvalidParameterError("A class needs a name.")
    return " ".join(name.split())


class ClassRepository(Repository):
    def get_names_by_id(self) -> dict[int, str]:
        """Return the current class names by id, in insertion order."""
        return dict(map(tuple, self.query(f"SELECT id, name FROM classes WHERE {_IS_ACTIVE} ORDER BY id")))

    def list_names(self) -> list[str]:
        return list(self.get_names_by_id().values())

    def resolve_name(self, class_id: int | None) -> str | None:
        """Return the current name of `class_id`, following any merge, or None if the class is deleted."""
        rows = self.query("SELECT coalesce(merged_into, id) FROM classes WHERE id = ?1", class_id)
        return self.get_names_by_id().get(rows[0][0]) if rows else None

    def resolve_names(self, class_ids: Iterable[int]) -> list[str]:
        """Return the distinct current names of the `class_ids` that are not deleted."""
        return list(dict.fromkeys(filter(None, map(self.resolve_name, class_ids))))

    def find_id(self, name: str) -> int | None:
        """Return the class id for `name`, or None. A former name resolves to the class that replaced it."""
        rows = self.query(
            "SELECT name, coalesce(merged_into, id) AS heir FROM classes ORDER BY merged_into IS NOT NULL, id DESC"
        )
        name_key, active_classes = _normalize_name(name).casefold(), self.get_names_by_id()
        return next(
            (
                row["heir"]
                for row in rows
                if row["name"].casefold() == name_key and row["heir"] in active_classes
            ),
            None,
        )

    def get_id(self, name: str) -> int:
        if (class_id := self.find_id(name)) is None:
            raise InvalidParameterError(f"There is no class called {name!r}.")
        return class_id

    def add(self, name: str) -> int:
        """Return the id of the class whose current name is `name`, creating the class if there is none."""
        with self.database.transaction():
            return self._find_id_by_current_name(name) or self.execute(
                "INSERT INTO classes (name) VALUES (?1)", _normalize_name(name)
            )

    def get_or_create_id(self, name: str) -> int:
        """Return the class id for a label called `name`, creating a class only if no current or former
        name matches.
        """
        with self.database.transaction():
            return self.find_id(name) or self.add(name)

    def rename(self, old_name: str, new_name: str) -> None:
        with self.database.transaction():
            class_id = self.get_id(old_name)
            if self._find_id_by_current_name(new_name) not in (None, class_id):
                raise InvalidParameterError(
                    f"There is already a class called {new_name!r}. Merge the two instead."
                )
            # Keep the former name as an alias, since imported directories and tables may still use it.
            self.execute(
                "INSERT INTO classes (name, merged_into) VALUES (?1, ?2)",
                self.resolve_name(class_id),
                class_id,
            )
            self.execute("UPDATE classes SET name = ?1 WHERE id = ?2", _normalize_name(new_name), class_id)

    def merge(self, source: str, target: str) -> None:
        """Make the labels of `source` count as `target`."""
        with self.database.transaction():
            source_id, target_id = self.get_id(source), self.get_id(target)
            if source_id == target_id:
                raise InvalidParameterError("Choose two different classes to merge.")
            self.execute(
                "UPDATE classes SET merged_into = ?2 WHERE ?1 IN (id, merged_into)", source_id, target_id
            )

    def set_deleted(self, class_id: int, deleted: bool) -> None:
        """Set the soft-delete flag. The row is kept, since the label history may refer to it."""
        self.execute("UPDATE classes SET deleted = ?2 WHERE id = ?1", class_id, deleted)

    def restore(self, class_ids: Iterable[int]) -> None:
        """Undelete each of `class_ids`, unless another class has taken its name."""
        for class_id in class_ids:
            name = self.query("SELECT name FROM classes WHERE id = ?1", class_id)[0][0]
            if self._find_id_by_current_name(name) is None:
                self.set_deleted(class_id, False)

    def get_descriptions(self) -> dict[str, str]:
        return dict(map(tuple, self.query(f"SELECT name, description FROM classes WHERE {_IS_ACTIVE}")))

    def set_description(self, name: str, description: str) -> None:
        self.execute(
            "UPDATE classes SET description = ?2 WHERE id = ?1", self.get_id(name), description.strip()
        )

    def list_example_ids(self, name: str) -> list[int]:
        """Return the ids of the reference samples that the lab selected for the class `name`."""
        select = f"WITH {CURRENT_CLASSES_CTE} SELECT sample FROM class_examples JOIN today ON today.id = class WHERE heir = ?1"
        return [sample_id for (sample_id,) in self.query(select, self.get_id(name))]

    def set_example_ids(self, name: str, sample_ids: Iterable[int]) -> None:
        with self.database.transaction():
            for sample_id in self.list_example_ids(name):
                self.execute("DELETE FROM class_examples WHERE sample = ?1", sample_id)
            for sample_id in sample_ids:
                self.execute(
                    "INSERT OR REPLACE INTO class_examples VALUES (?1, ?2)", sample_id, self.get_id(name)
                )

    def _find_id_by_current_name(self, name: str) -> int | None:
        name_key = _normalize_name(name).casefold()
        return next(
            (
                class_id
                for class_id, current_name in self.get_names_by_id().items()
                if current_name.casefold() == name_key
            ),
            None,
        )
