"""A project's saved models, and the history of which one is active."""

from collections.abc import Mapping

from cellqc.core.errors import InvalidParameterError
from cellqc.core.record_types import ModelActivation, ModelRecord
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.classes import CURRENT_CLASSES_CTE
from cellqc.storage.repository import Repository

_SELECT_MODELS = "SELECT id, name, content, created, author FROM models"


class ModelRepository(Repository):
    def add(
        self, name: str, content_hash: str, author: str, class_ids: Mapping[str, int | None]
    ) -> ModelRecord:
        """Store a model. `class_ids` maps each of its class names to the id of a project class, or to
        None.
        """
        with self.database.transaction():
            model_id = self.execute(
                "INSERT INTO models VALUES (NULL, ?1, ?2, ?3, ?4)",
                name,
                content_hash,
                get_utc_timestamp(),
                author,
            )
            for class_name, class_id in class_ids.items():
                self.execute("INSERT INTO model_classes VALUES (?1, ?2, ?3)", model_id, class_name, class_id)
        return self.get(model_id)

    def get_class_ids(self, model_id: int) -> dict[str, int | None]:
        return dict(
            map(tuple, self.query("SELECT name, class FROM model_classes WHERE model = ?1", model_id))
        )

    def get_current_class_names(self, model_id: int) -> dict[str, str]:
        """Return a mapping from the model's class names to the project's current names."""
        rows = self.query(
            f"WITH {CURRENT_CLASSES_CTE} SELECT m.name, coalesce(today.name, m.name) FROM model_classes m "
            "LEFT JOIN today ON today.id = class WHERE model = ?1 ORDER BY m.rowid",
            model_id,
        )
        return dict(map(tuple, rows))

    def list_all(self) -> list[ModelRecord]:
        """Return the models, newest first."""
        return [ModelRecord(*row) for row in self.query(_SELECT_MODELS + " ORDER BY id DESC")]

    def get(self, model_id: int) -> ModelRecord:
        return ModelRecord(*self.query(_SELECT_MODELS + " WHERE id = ?1", model_id)[0])

    def rename(self, model_id: int, name: str) -> None:
        if not name.strip():
            raise InvalidParameterError("A model needs a name.")
        self.execute("UPDATE models SET name = ?2 WHERE id = ?1", model_id, name.strip())

    def activate(self, model_id: int, author: str) -> None:
        self.execute(
            "INSERT INTO activations VALUES (NULL, ?1, ?2, ?3)", model_id, author, get_utc_timestamp()
        )

    def list_activations(self) -> list[ModelActivation]:
        """Return the activation history, newest first."""
        rows = self.query(
            "SELECT model, name, a.author, time FROM activations a JOIN models m ON m.id = model "
            " ORDER BY a.id DESC"
        )
        return [ModelActivation(*row) for row in rows]

    def get_active(self) -> ModelRecord | None:
        return next((self.get(activation.model_id) for activation in self.list_activations()), None)
