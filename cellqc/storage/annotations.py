"""The append-only history of annotations: brush strokes, healthy marks and mask edits."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from cellqc.core.annotation_types import Annotation, AnnotationAction, AnnotationKind
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.project import StrokePath


def _build_active_condition(kinds: Collection[AnnotationKind]) -> str:
    """Return the SQL condition for annotations of these `kinds` that have not been undone."""
    quoted_kinds = ", ".join(f"'{kind}'" for kind in kinds)
    return (
        f"kind IN ({quoted_kinds}) AND NOT EXISTS (SELECT 1 FROM strokes u WHERE u.undoes = strokes.action)"
    )


class AnnotationRepository(Repository):
    def add(self, image_id: int, action_id: str, author: str, annotations: Sequence[Annotation]) -> None:
        """Store the `annotations` of one action, unless `action_id` is already stored."""
        with self.database.transaction():
            for annotation in () if self.has_action(action_id) else annotations:
                masks_json = json.dumps([mask.hex() for mask in annotation.masks])
                path_json = dump_document(StrokePath | None, annotation.path, "a stroke's path")
                self.execute(
                    "INSERT INTO strokes VALUES (NULL, ?1, ?2, ?3, ?4, ?5, NULL, ?6, ?7, ?8)",
                    *(image_id, action_id, annotation.kind, annotation.class_id, path_json),
                    *(author, get_utc_timestamp(), masks_json),
                )

    def undo(self, image_id: int, action_id: str, author: str, undone_action_id: str | None) -> None:
        """Undo `undone_action_id`. If it is None, `action_id` is still recorded, so that a retry has no
        effect.
        """
        self.execute(
            "INSERT INTO strokes (image, action, kind, undoes, author, time) SELECT ?1, ?2, 'undo', ?3, ?4, ?5 "
            "WHERE NOT EXISTS (SELECT 1 FROM strokes WHERE action = ?2)",
            *(image_id, action_id, undone_action_id, author, get_utc_timestamp()),
        )

    def has_action(self, action_id: str) -> bool:
        return bool(self.query("SELECT 1 FROM strokes WHERE action = ?1 LIMIT 1", action_id))

    def list_for_image(
        self, image_id: int, kinds: Collection[AnnotationKind], limit: int = -1
    ) -> list[Annotation]:
        """Return an image's annotations of these `kinds` that have not been undone, oldest first.

        A `limit` that is not negative keeps only that many of the newest.
        """
        rows = self.query(
            f"SELECT kind, class, path, areas FROM strokes WHERE image = ?1 AND {_build_active_condition(kinds)} "
            "ORDER BY id DESC LIMIT ?2",
            *(image_id, limit),
        )
        return [
            Annotation(
                kind,
                class_id,
                validate_document(StrokePath | None, json.loads(path_json), "a stroke's path"),
                tuple(map(bytes.fromhex, json.loads(masks_json))),
            )
            for kind, class_id, path_json, masks_json in reversed(rows)
        ]

    def get_actions_by_image(self, kinds: Collection[AnnotationKind]) -> dict[int, list[AnnotationAction]]:
        """Return the actions of these `kinds` that have not been undone, by image id, oldest first."""
        actions_by_image = defaultdict(list)
        for row in self.query(
            f"SELECT action, image, kind, author, time FROM strokes WHERE {_build_active_condition(kinds)} "
            "GROUP BY action ORDER BY min(id)"
        ):
            actions_by_image[row["image"]].append(AnnotationAction(*row))
        return dict(actions_by_image)

    def list_newest_image_ids(self, limit: int) -> list[int]:
        return [
            image_id for (image_id,) in self.query("SELECT id FROM images ORDER BY id DESC LIMIT ?1", limit)
        ]
