"""The append-only history of labels, and the rule that derives each sample's current label from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from cellqc.core.errors import InvalidParameterError
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.core.types import MACHINE_AUTHOR, Label, LabelOrigin
from cellqc.storage.classes import CURRENT_CLASSES_CTE, ClassRepository
from cellqc.storage.repository import Repository, build_id_condition

_IS_NOT_WITHDRAWN = "(class IS NOT NULL OR unusable)"
_LATEST_IDS_TEMPLATE = (
    "SELECT coalesce(restores, id) FROM labels WHERE id IN (SELECT max(id) FROM labels WHERE {} GROUP BY {})"
)
_SELECT_LATEST_PER_AUTHOR = _LATEST_IDS_TEMPLATE.format("origin != 'machine'", "sample, author")
# Defines `answers`, the human label that decides each sample. It is the latest label on any duplicate of the
# sample, unless the sample's whole field is marked unusable.
ANSWERS_CTE = f"""latest AS MATERIALIZED (
    SELECT original, max(l.id) AS label, unusable FROM labels l JOIN samples s ON s.id = sample
    WHERE l.id IN ({_SELECT_LATEST_PER_AUTHOR}) AND {_IS_NOT_WITHDRAWN} GROUP BY original
), answers AS MATERIALIZED (
    SELECT sample, label, min(rank) FROM (
        SELECT part.id AS sample, label, 0 AS rank FROM latest CROSS JOIN samples whole USING (original)
        CROSS JOIN samples part USING (image) WHERE unusable AND whole.region = 0
        UNION ALL SELECT id, label, 1 FROM latest CROSS JOIN samples USING (original)
    ) GROUP BY sample
)"""
_LABEL_COLUMNS = """CASE WHEN class IS NOT NULL THEN 'labelled' WHEN unusable THEN 'unusable'
    WHEN origin = 'machine' AND round IS NULL THEN 'rejected' ELSE 'withdrawn' END,
    today.name, author, time, origin, confidence, round, blind, note"""
_LABELS_WITH_CLASS_NAMES = "labels l LEFT JOIN today ON today.id = class"


class LabelRepository(Repository):
    def add(
        self,
        class_names: Mapping[int, str | None],
        author: str,
        origin: LabelOrigin = "person",
        *,
        unusable: bool = False,
        confidences: Mapping[int, float] | None = None,
        round_id: int | None = None,
        blind: bool = False,
        note: str = "",
        imported: bool = False,
        queued: bool = False,
    ) -> None:
        """Store `class_names` by sample id, atomically. An unknown name creates a class.

        A name of None marks the sample as `unusable` if that is set, and otherwise withdraws the author's
        earlier label. `imported` is true for labels that were read from a directory name, a file name or a
        table. `queued` is true for answers to the labeling queue.
        """
        class_repository, confidence_by_sample = ClassRepository(self.database), confidences or {}
        with self.database.transaction() as connection:
            class_ids = {
                name: class_repository.get_or_create_id(name)
                for name in dict.fromkeys(class_names.values())
                if name is not None
            }
            common_values = (
                unusable,
                author,
                get_utc_timestamp(),
                origin,
                round_id,
                blind,
                note,
                imported,
                queued,
            )
            connection.executemany(
                "INSERT INTO labels (sample, class, confidence, unusable, author, time, origin, round, blind, note, brought, queued) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    (
                        int(sample_id),
                        class_ids.get(name or ""),
                        confidence_by_sample.get(sample_id),
                        *common_values,
                    )
                    for sample_id, name in class_names.items()
                ],
            )

    def restore(self, labels: Iterable[Label]) -> None:
        """Make earlier `labels` current again. The history is append-only, so they are stored as new rows."""
        with self.database.transaction() as connection:
            columns = "sample, class, confidence, unusable, author, origin, round, blind, note"
            connection.executemany(
                f"INSERT INTO labels (time, restores, {columns}) SELECT ?, coalesce(restores, id), {columns} FROM labels WHERE id = ?",
                [(get_utc_timestamp(), label.id) for label in labels],
            )

    def get_history(self, sample_ids: Iterable[int] | None = None) -> list[Label]:
        """Return the labels oldest first, with the current class names."""
        return self._select(build_id_condition("sample", sample_ids))

    def list_by_ids(self, label_ids: Iterable[int]) -> list[Label]:
        return self._select(build_id_condition("l.id", label_ids))

    def list_latest_per_author(self, sample_ids: Iterable[int] | None = None) -> list[Label]:
        """Return each person's latest label on each sample, oldest first."""
        return self._select(
            f"l.id IN ({_SELECT_LATEST_PER_AUTHOR}) AND {_IS_NOT_WITHDRAWN} AND {build_id_condition('sample', sample_ids)}"
        )

    def get_machine_labels(self, sample_ids: Iterable[int] | None = None) -> dict[int, Label]:
        """Return the current machine labels by sample id, including those that a person has overridden."""
        return {
            label.sample_id: label
            for label in self._list_latest_machine_labels(sample_ids)
            if label.state == "labelled"
        }

    def get_rejected_sample_ids(self) -> set[int]:
        """Return the ids of the samples whose machine label a person rejected."""
        return {
            label.sample_id for label in self._list_latest_machine_labels(None) if label.state == "rejected"
        }

    def get_answers(self, sample_ids: Iterable[int] | None = None) -> dict[int, Label]:
        """Return the human label that decides each sample, by sample id, oldest first."""
        rows = self.query(
            f"WITH {CURRENT_CLASSES_CTE}, {ANSWERS_CTE} SELECT l.id, a.sample, {_LABEL_COLUMNS} FROM answers a CROSS JOIN {_LABELS_WITH_CLASS_NAMES} "
            f"WHERE l.id = label AND {build_id_condition('a.sample', sample_ids)} ORDER BY l.id"
        )
        return {row[1]: Label(*row) for row in rows}

    def get_human_labels(self) -> dict[int, Label]:
        """Return the human labels for training, by sample id. An unreviewed colony or cell inherits its
        field's label.
        """
        labels = self.get_answers()
        labeled_sample_ids = (sample_id for sample_id, label in labels.items() if label.name)
        for object_sample_id, field_sample_id in self.query(
            "SELECT part.id, whole.id FROM samples whole CROSS JOIN samples part USING (image) "
            f"WHERE whole.region = 0 AND part.region > 0 AND {build_id_condition('whole.id', labeled_sample_ids)}"
        ):
            if (
                object_sample_id not in labels
                or labels[object_sample_id].is_bulk_accepted
                and not labels[field_sample_id].is_bulk_accepted
            ):
                labels[object_sample_id] = replace(
                    labels[field_sample_id], sample_id=object_sample_id, blind=False
                )
        return labels

    def get_current(self) -> dict[int, Label]:
        """Return the effective labels by sample id. A human label overrides a machine label."""
        return self.get_machine_labels() | self.get_human_labels()

    def find_conflicting_duplicates(self) -> list[list[Label]]:
        """Return the latest label of each duplicate, for each set of duplicates whose classes differ."""
        latest_labels = {label.sample_id: label for label in self.list_latest_per_author() if label.name}
        labels_by_original = defaultdict(list)
        for sample_id, original_id in self.query(
            f"SELECT id, original FROM samples WHERE {build_id_condition('id', latest_labels)}"
        ):
            labels_by_original[original_id].append(latest_labels[sample_id])
        return [labels for labels in labels_by_original.values() if len({label.name for label in labels}) > 1]

    def delete_class(self, name: str) -> None:
        """Delete the class `name` and withdraw its machine labels. Raise if a current human label uses it."""
        class_repository = ClassRepository(self.database)
        with self.database.transaction():
            class_id = class_repository.get_id(name)
            name = class_repository.get_names_by_id()[class_id]
            if label_count := sum(label.name == name for label in self.list_latest_per_author()):
                raise InvalidParameterError(
                    f"{label_count:,} labels are {name!r}. Correct them, or merge the class into another."
                )
            machine_labeled_ids = [
                sample_id for sample_id, label in self.get_machine_labels().items() if label.name == name
            ]
            self.add(dict.fromkeys(machine_labeled_ids), MACHINE_AUTHOR, "machine", round_id=0)
            class_repository.set_deleted(class_id, True)

    def is_imported(self, label: Label) -> bool:
        """Return whether `label` was imported with its image, and not assigned in the dashboard."""
        return bool(self.query("SELECT brought FROM labels WHERE id = ?1", label.id)[0][0])

    def get_queued_ids(self) -> set[int]:
        """Return the ids of the labels that answer an entry of the labeling queue."""
        return {label_id for (label_id,) in self.query("SELECT id FROM labels WHERE queued")}

    def get_machine_override_ids(self) -> set[int]:
        """Return the ids of the labels that people gave to samples that had only a machine label."""
        rows = self.query(
            """SELECT l.id FROM labels l JOIN labels earlier ON earlier.sample = l.sample AND earlier.id < l.id
            WHERE l.origin = 'person' AND NOT (l.blind OR l.brought) AND earlier.class IS NOT NULL
            GROUP BY l.id HAVING min(earlier.origin = 'machine')"""
        )
        return {label_id for (label_id,) in rows}

    def list_authors(self) -> list[str]:
        return [
            author for (author,) in self.query("SELECT DISTINCT author FROM labels WHERE origin != 'machine'")
        ]

    def get_revision(self) -> int:
        """Return a counter that increases with every stored label."""
        return self.query("SELECT coalesce(max(id), 0) FROM labels")[0][0]

    def _list_latest_machine_labels(self, sample_ids: Iterable[int] | None) -> list[Label]:
        condition = f"origin = 'machine' AND {build_id_condition('sample', sample_ids)}"
        return self._select(f"l.id IN ({_LATEST_IDS_TEMPLATE.format(condition, 'sample')})")

    def _select(self, condition: str) -> list[Label]:
        select = f"WITH {CURRENT_CLASSES_CTE} SELECT l.id, sample, {_LABEL_COLUMNS} FROM {_LABELS_WITH_CLASS_NAMES} WHERE {condition} ORDER BY l.id"
        return [Label(*row) for row in self.query(select)]
