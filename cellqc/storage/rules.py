"""Rules that grade by the differentiated fraction, and the history of which one is active."""

from collections.abc import Sequence
from dataclasses import dataclass

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.classes import CURRENT_CLASSES_CTE
from cellqc.storage.repository import Repository


@dataclass(frozen=True)
class GradingRuleRecord:
    """`grades` holds the class names at the time of saving, and `current_grades` their current names."""

    id: int
    segmenter_name: str
    grades: tuple[str, ...]
    current_grades: tuple[str, ...]
    thresholds: tuple[float, ...]


class GradingRuleRepository(Repository):
    def add(
        self, class_ids: Sequence[int], thresholds: Sequence[float], segmenter_name: str, author: str
    ) -> GradingRuleRecord:
        """Store a rule. `class_ids` are ordered from best to worst, with a threshold between each adjacent
        pair.
        """
        with self.database.transaction():
            rule_id = self.execute(
                "INSERT INTO rules VALUES (NULL, ?1, ?2, ?3)", segmenter_name, author, get_utc_timestamp()
            )
            for class_id, upper_threshold in zip(class_ids, (*thresholds, None), strict=True):
                insert = "INSERT INTO rule_classes SELECT NULL, ?1, name, id, ?3 FROM classes WHERE id = ?2"
                self.execute(insert, rule_id, class_id, upper_threshold)
            return self.get(rule_id)

    def get(self, rule_id: int) -> GradingRuleRecord:
        rows = self.query(
            f"""WITH {CURRENT_CLASSES_CTE} SELECT map, c.name, coalesce(today.name, c.name), upper FROM rules
            JOIN rule_classes c ON rule = rules.id LEFT JOIN today ON today.id = class
            WHERE rule = ?1 ORDER BY c.id""",
            rule_id,
        )
        segmenter_names, grades, current_grades, thresholds = zip(*rows, strict=True)
        return GradingRuleRecord(rule_id, segmenter_names[0], grades, current_grades, thresholds[:-1])

    def get_latest(self) -> GradingRuleRecord | None:
        """Return the most recently saved rule, whether or not it is active."""
        rule_id = self.query("SELECT max(id) FROM rules")[0][0]
        return self.get(rule_id) if rule_id else None

    def activate(self, rule_id: int | None, author: str) -> None:
        """Grade new batches with `rule_id`, or with the active model if it is None."""
        self.execute(
            "INSERT INTO rule_choices VALUES (NULL, ?1, ?2, ?3)", rule_id, author, get_utc_timestamp()
        )

    def get_active(self) -> GradingRuleRecord | None:
        """Return the rule that grades new batches instead of the active model, or None."""
        rows = self.query("SELECT rule FROM rule_choices ORDER BY id DESC LIMIT 1")
        return self.get(rows[0][0]) if rows and rows[0][0] else None
