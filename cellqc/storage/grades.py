"""Queries of final grades: results joined with people's answers."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import get_args

from cellqc.core.final_grade import resolve_final_grade
from cellqc.core.types import FinalGrade, FinalState, ResultStatus
from cellqc.storage.classes import CURRENT_CLASSES_CTE
from cellqc.storage.labels import ANSWERS_CTE, LabelRepository
from cellqc.storage.repository import Repository, build_id_condition
from cellqc.storage.results import RESULT_COLUMNS, WRITABLE_COLUMNS, decode_result

_SUGGESTION_SQL = "coalesce(models.name, r.grade)"


def _compile_final_grade_rule() -> tuple[str, str]:
    """Return SQL for the state and the grade: the truth table of `resolve_final_grade`, as CASE expressions.

    The rule only passes class names on, so it is given their SQL expressions.
    """
    state_cases, grade_cases = [], []
    for status in get_args(ResultStatus):
        resolve = partial(resolve_final_grade, status, _SUGGESTION_SQL)
        branches = {
            "l.unusable": resolve(unusable=True),
            "l.id": resolve(answer="persons.name"),
            "r.spot_check": resolve(spot_check=True),
            "TRUE": resolve(),
        }
        states = " ".join(f"WHEN {condition} THEN '{state}'" for condition, (state, _) in branches.items())
        grades = " ".join(
            f"WHEN {condition} THEN {grade or repr('')}" for condition, (_, grade) in branches.items()
        )
        state_cases.append(f"WHEN '{status}' THEN CASE {states} END")
        grade_cases.append(f"WHEN '{status}' THEN CASE {grades} END")
    return f"CASE r.status {' '.join(state_cases)} END", f"CASE r.status {' '.join(grade_cases)} END"


_STATE_SQL, _GRADE_SQL = _compile_final_grade_rule()


def _build_final_cte(results_sql: str) -> str:
    """Return SQL that defines `final`: the rows of `results_sql`, each with its `state` and `final_grade`."""
    return f"""WITH {CURRENT_CLASSES_CTE}, {ANSWERS_CTE}, model_names AS MATERIALIZED (
        SELECT b.id AS batch, m.name AS own, today.name FROM batches b
        JOIN model_classes m USING (model) JOIN today ON today.id = m.class
        UNION SELECT b.id, c.name, today.name FROM batches b
        JOIN rule_classes c USING (rule) JOIN today ON today.id = c.class
    ), final AS (
        SELECT r.*, label, {_SUGGESTION_SQL} AS suggestion, {_STATE_SQL} AS state, {_GRADE_SQL} AS final_grade
        FROM ({results_sql}) r LEFT JOIN answers a ON a.sample = r.sample LEFT JOIN labels l ON l.id = label
        LEFT JOIN today persons ON persons.id = l.class
        LEFT JOIN model_names models ON models.batch = r.batch AND models.own = r.grade
    )"""


_SELECT_BATCH_RESULTS = "SELECT * FROM results WHERE batch = ?1"
_SELECT_ANSWERED_RESULTS = "SELECT r.* FROM answers CROSS JOIN results r USING (sample) WHERE +batch = ?1"
# Unanswered results that are equal in these columns have the same state and grade, so they can be aggregated.
_GROUP_COLUMNS = "status, grade, spot_check, possible"


class FinalGradeRepository(Repository):
    def list_for_batch(self, batch_id: int, image_id: int | None = None) -> list[FinalGrade]:
        """Return the final grades of a batch, or of one `image_id` in it, in grading order."""
        if image_id is None:
            return self._select(_SELECT_BATCH_RESULTS, "ORDER BY f.id", batch_id)
        return self._select(
            "SELECT * FROM results WHERE +batch = ?1 AND image = ?2", "ORDER BY f.id", batch_id, image_id
        )

    def list_for_images(self, batch_id: int, image_ids: Iterable[int]) -> list[FinalGrade]:
        """Return the final grades of `image_ids` in a batch, in grading order."""
        select = f"SELECT * FROM results WHERE +batch = ?1 AND {build_id_condition('image', image_ids)}"
        return self._select(select, "ORDER BY f.id", batch_id)

    def iter_for_batch(self, batch_id: int) -> Iterator[FinalGrade]:
        """Yield the final grades of a batch lazily, which is faster than `list_for_batch` for a large one."""
        return self._iter_grades(_SELECT_BATCH_RESULTS, "ORDER BY f.id", batch_id)

    def get(self, result_id: int) -> FinalGrade | None:
        return next(iter(self._select("SELECT * FROM results WHERE id = ?1", "", result_id)), None)

    def list_latest(self, image_ids: Iterable[int] | None = None) -> list[FinalGrade]:
        """Return each image's final grades from the newest batch that had a model or a rule.

        An image in no such batch gets one whole-field grade, which only a person's label can decide.
        """
        image_condition = build_id_condition("image", image_ids)
        latest_batches_sql = f"""SELECT image, max(batch) AS batch FROM results
            WHERE {image_condition} AND +batch IN (SELECT id FROM batches WHERE model OR rule) GROUP BY image"""
        ungraded_columns = dict.fromkeys(WRITABLE_COLUMNS, "NULL") | dict.fromkeys(
            ("grade", "reason", "cause"), "''"
        )
        ungraded_columns |= {"file": "name", "status": "'ungraded'", "image": "image", "sample": "s.id"}
        ungraded_columns |= {"probabilities": "'{}'", "possible": "'[]'", "areas": "'[]'"}
        return self._select(
            f"""WITH graded AS MATERIALIZED ({latest_batches_sql})
            SELECT id, r.batch, {", ".join(f"r.{column}" for column in WRITABLE_COLUMNS)}
            FROM graded CROSS JOIN results r ON r.image = graded.image AND +r.batch = graded.batch
            UNION ALL SELECT NULL, NULL, {", ".join(ungraded_columns.values())} FROM samples s JOIN images i ON i.id = image
            WHERE region = 0 AND {image_condition} AND image NOT IN (SELECT image FROM graded WHERE image)""",
            "ORDER BY f.image, f.id",
        )

    def count_by_state_and_grade(self, batch_id: int) -> dict[tuple[FinalState, str], int]:
        """Return the number of a batch's results for each (state, grade)."""
        # Count all results as unanswered, then subtract each answered one and count it individually.
        grouped_results_sql = f"""SELECT batch, {_GROUP_COLUMNS}, NULL AS sample, count(*) AS n FROM results WHERE batch = ?1
            GROUP BY {_GROUP_COLUMNS}
            UNION ALL SELECT batch, {_GROUP_COLUMNS}, NULL, -1 FROM ({_SELECT_ANSWERED_RESULTS})
            UNION ALL SELECT batch, {_GROUP_COLUMNS}, sample, 1 FROM ({_SELECT_ANSWERED_RESULTS})"""
        rows = self.query(
            f"{_build_final_cte(grouped_results_sql)} SELECT state, final_grade, sum(n) FROM final GROUP BY 1, 2 HAVING sum(n)",
            batch_id,
        )
        return {(state, grade): count for state, grade, count in rows}

    def get_page(
        self,
        batch_id: int,
        offset: int,
        limit: int,
        state: FinalState | None = None,
        grade: str | None = None,
        critical_classes: Iterable[str] = (),
        excluded_ids: Iterable[int] = (),
    ) -> list[FinalGrade]:
        """Return a page of the results that have an image, except for `excluded_ids`.

        Waiting results come first, starting with those that may belong to `critical_classes`, which are in
        the model's class names.
        """
        may_be_critical_sql = """(possible = '[]' OR EXISTS (
            SELECT 1 FROM json_each(possible) WHERE value IN (SELECT value FROM json_each(?6))))"""
        is_included_sql = f"NOT {build_id_condition('+id', excluded_ids)}"
        # Each group is sorted by confidence, so only its first `offset + limit` rows can be on the page.
        candidates_sql = f"""SELECT r.* FROM (SELECT {_GROUP_COLUMNS} FROM results WHERE batch = ?1 GROUP BY {_GROUP_COLUMNS}) kind
            CROSS JOIN results r WHERE r.id IN (
                SELECT id FROM results WHERE batch = ?1
                AND ({_GROUP_COLUMNS}) = (kind.status, kind.grade, kind.spot_check, kind.possible)
                AND +sample IS NOT NULL AND +sample NOT IN (SELECT sample FROM answers) AND {is_included_sql}
                ORDER BY confidence, id LIMIT ?4 + ?5
            ) UNION ALL {_SELECT_ANSWERED_RESULTS}"""
        rows = self.query(
            f"""{_build_final_cte(candidates_sql)} SELECT id FROM final
            WHERE state = coalesce(?2, state) AND final_grade = coalesce(?3, final_grade) AND {is_included_sql}
            ORDER BY state != 'waiting', status != 'review', state = 'waiting' AND NOT {may_be_critical_sql},
            confidence, id LIMIT ?4 OFFSET ?5""",
            *(batch_id, state, grade, limit, offset, json.dumps(list(critical_classes))),
        )
        result_ids = [result_id for (result_id,) in rows]
        final_grades = self._select(f"SELECT * FROM results WHERE {build_id_condition('id', result_ids)}", "")
        return sorted(final_grades, key=lambda final_grade: result_ids.index(final_grade.result.id))

    def list_review_labels(self) -> list[tuple[int, int]]:
        """Return (label id, batch id) for each answer to a visible grade of a sample that had no label yet."""
        rows = self.query(
            f"""WITH {ANSWERS_CTE} SELECT l.id, b.id FROM answers a CROSS JOIN labels l ON l.id = a.label
            CROSS JOIN results r ON r.sample = a.sample CROSS JOIN batches b ON b.id = r.batch
            WHERE r.grade != '' AND l.id > b.revision AND l.round IS NULL AND NOT (l.blind OR l.brought)
            AND NOT EXISTS (
                SELECT 1 FROM labels earlier WHERE earlier.sample = l.sample AND earlier.id <= b.revision
                AND earlier.origin != 'machine' AND earlier.class IS NOT NULL AND (earlier.round OR earlier.brought)
            )"""
        )
        return [(label_id, batch_id) for label_id, batch_id in rows]

    def count_answers_by_batch(self) -> list[tuple[int, int | None, int, int]]:
        """Return (batch id, model id, grade count, answered count), excluding samples labeled before the batch."""
        rows = self.query(
            f"""WITH {ANSWERS_CTE} SELECT b.id, b.model, count(*), count(a.label)
            FROM results r JOIN batches b ON b.id = r.batch LEFT JOIN answers a ON a.sample = r.sample
            WHERE r.grade != '' AND (a.label IS NULL OR a.label > b.revision) GROUP BY b.id"""
        )
        return list(map(tuple, rows))

    def _select(self, results_sql: str, order_clause: str, *parameters: object) -> list[FinalGrade]:
        return list(self._iter_grades(results_sql, order_clause, *parameters))

    def _iter_grades(self, results_sql: str, order_clause: str, *parameters: object) -> Iterator[FinalGrade]:
        rows = self.query(
            f"""{_build_final_cte(results_sql)} SELECT {", ".join(f"f.{column}" for column in RESULT_COLUMNS)}, f.batch, state, final_grade,
            suggestion, coalesce(label <= revision, 0), coalesce(region, 0), label
            FROM final f LEFT JOIN samples s ON s.id = f.sample LEFT JOIN batches b ON b.id = f.batch {order_clause}""",
            *parameters,
        )
        labels = LabelRepository(self.database).list_by_ids({row[-1] for row in rows} - {None})
        labels_by_id = {label.id: label for label in labels}
        for row in map(tuple, rows):
            batch_id, state, grade, suggestion, labeled_before_grading, object_number, label_id = row[
                len(RESULT_COLUMNS) :
            ]
            yield FinalGrade(
                decode_result(row),
                batch_id,
                state,
                grade,
                suggestion,
                labels_by_id.get(label_id),
                bool(labeled_before_grading),
                object_number,
            )
