"""Batches, and the grading result of each input."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from cellqc.core.errors import WorkspaceError
from cellqc.core.record_types import Batch
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.core.types import Finding, GradingResult
from cellqc.storage.repository import Repository, build_id_condition
from cellqc.storage.schemas import project as schema
from cellqc.storage.schemas.document import dump_document, validate_document

# The `layout_key` of a result whose image was in no mosaic.
SINGLE_IMAGE_KEY = "single"
_SELECT_BATCHES = "SELECT id, name, model, created, author, inputs, rule FROM batches"
# In the order that `decode_result` expects. Access by column name would double the time to read a large
# batch.
RESULT_COLUMNS = [
    *("file", "status", "grade", "confidence", "reason", "probabilities", "in_training", "spot_check"),
    *("image", "sample", "id", "cause", "possible", "areas", "specimen"),
    *("field_count", "description", "findings", "layout_key"),
]
WRITABLE_COLUMNS = [name for name in RESULT_COLUMNS if name != "id"]


def decode_result(row: Sequence[Any]) -> GradingResult:
    """Return the result in a `row` that starts with `RESULT_COLUMNS`."""
    (
        file,
        status,
        grade,
        confidence,
        reason,
        probabilities_json,
        in_training,
        spot_check,
        image_id,
        sample_id,
        result_id,
    ) = row[:11]
    cause, prediction_set_json, masks_json, specimen = row[11:15]
    field_count, description, findings_json, layout_key = row[15:19]
    return GradingResult(
        *(
            file,
            status,
            grade,
            confidence,
            reason,
            json.loads(probabilities_json),
            bool(in_training),
            bool(spot_check),
        ),
        *(
            image_id,
            sample_id,
            result_id,
            cause,
            _parse_string_array(prediction_set_json),
            tuple(map(bytes.fromhex, _parse_string_array(masks_json))),
        ),
        *(specimen, field_count or 1, description or "", _decode_findings(findings_json), layout_key or ""),
    )


def _decode_findings(findings_json: str | None) -> tuple[Finding, ...]:
    if not findings_json or findings_json == "[]":
        return ()
    documents = validate_document(list[schema.Finding], json.loads(findings_json), "a result's findings")
    return tuple(Finding(document["text"], (document["x"], document["y"])) for document in documents)


def _encode_findings(findings: Sequence[Finding]) -> str:
    documents = [
        {"text": finding.text, "x": finding.location[0], "y": finding.location[1]} for finding in findings
    ]
    return dump_document(list[schema.Finding], documents, "a result's findings") if findings else "[]"


def _parse_string_array(array_json: str) -> tuple[str, ...]:
    return () if array_json == "[]" else tuple(json.loads(array_json))


def _encode_result(result: GradingResult) -> dict[str, Any]:
    return {
        "file": result.file,
        "status": result.status,
        "grade": result.grade,
        "confidence": result.confidence,
        "reason": result.reason,
        "probabilities": json.dumps(result.probabilities),
        "in_training": result.in_training,
        "spot_check": result.spot_check,
        "image": result.image_id,
        "sample": result.sample_id,
        "cause": result.cause,
        "possible": json.dumps(result.prediction_set),
        "areas": json.dumps([mask.hex() for mask in result.anomaly_masks]),
        "specimen": result.specimen,
        "field_count": result.field_count,
        "description": result.description,
        "findings": _encode_findings(result.findings),
        "layout_key": result.layout_key,
    }


class ResultRepository(Repository):
    """Raw model output. Views use `FinalGradeRepository`, which applies people's answers."""

    def add_batch(self, name: str, model_id: int | None, author: str, rule_id: int | None = None) -> Batch:
        insert = (
            "INSERT INTO batches (name, model, created, author, rule, revision) "
            "SELECT ?1, ?2, ?3, ?4, ?5, coalesce(max(id), 0) FROM labels"
        )
        return self.get_batch(self.execute(insert, name, model_id, get_utc_timestamp(), author, rule_id))

    def set_input_count(self, batch_id: int, input_count: int) -> None:
        """Store the batch's `input_count`, so that an interrupted batch is not reported as complete."""
        self.execute("UPDATE batches SET inputs = ?2 WHERE id = ?1", batch_id, input_count)

    def count_finished_inputs(self, batch_id: int) -> int:
        """Return the number of the batch's inputs that have a result."""
        return self.query("SELECT count(DISTINCT file) FROM results WHERE batch = ?1", batch_id)[0][0]

    def list_batches(self) -> list[Batch]:
        """Return the batches, newest first."""
        return [Batch(*row) for row in self.query(_SELECT_BATCHES + " ORDER BY id DESC")]

    def get_batch(self, batch_id: int) -> Batch:
        if not (rows := self.query(_SELECT_BATCHES + " WHERE id = ?1", batch_id)):
            raise WorkspaceError(f"Batch {batch_id} has been deleted. To grade its images, add them again.")
        return Batch(*rows[0])

    def delete_batch(self, batch_id: int) -> None:
        """Delete a batch and its results. Its images and their labels are kept."""
        self.execute("DELETE FROM batches WHERE id = ?1", batch_id)

    def add(self, batch_id: int, results: Iterable[GradingResult]) -> None:
        rows = [_encode_result(result) | {"batch": batch_id} for result in results]
        columns = ["batch", *WRITABLE_COLUMNS]
        with self.database.transaction() as connection:
            self.get_batch(batch_id)
            connection.executemany(
                f"INSERT INTO results ({', '.join(columns)}) VALUES (:{', :'.join(columns)})", rows
            )

    def update(self, result: GradingResult) -> None:
        """Replace the result with this `id`, after its specimen has gained or lost a field."""
        assignments = ", ".join(f"{column} = :{column}" for column in WRITABLE_COLUMNS)
        with self.database.transaction() as connection:
            connection.execute(
                f"UPDATE results SET {assignments} WHERE id = :id", _encode_result(result) | {"id": result.id}
            )

    def list_for_batch(self, batch_id: int) -> list[GradingResult]:
        return self._select("batch = ?1 ORDER BY id", batch_id)

    def list_by_ids(self, result_ids: Iterable[int]) -> list[GradingResult]:
        return self._select(f"{build_id_condition('id', result_ids)} ORDER BY id")

    def list_for_model(self, model_id: int | None, image_ids: Iterable[int]) -> list[GradingResult]:
        """Return the model's results for `image_ids`, from every batch."""
        in_batches = "+batch IN (SELECT id FROM batches WHERE model = ?1)"
        return self._select(f"{build_id_condition('image', image_ids)} AND {in_batches}", model_id)

    def list_layout_keys(self, batch_id: int | None = None) -> list[tuple[int, int, int, str]]:
        """Return (result id, batch id, image id, layout key) for each result that follows membership, and whose
        image is in a mosaic or was in one when it was graded.
        """
        select = """SELECT id, batch, image, layout_key FROM results WHERE layout_key != '' AND image
            AND (layout_key != ?1 OR image IN (SELECT image FROM mosaic_members))"""
        batch_condition = build_id_condition("batch", [batch_id] if batch_id else None)
        return list(map(tuple, self.query(f"{select} AND {batch_condition}", SINGLE_IMAGE_KEY)))

    def list_jointly_graded_image_ids(self, batch_id: int) -> set[int]:
        """Return the ids of the batch's images that were graded together with another."""
        select = "SELECT image FROM results WHERE layout_key != '' AND batch = ?1 AND field_count > 1"
        return {image_id for (image_id,) in self.query(select, batch_id)}

    def list_image_ids(self, batch_id: int) -> list[int]:
        """Return the ids of the batch's images, in insertion order."""
        select = "SELECT DISTINCT image FROM results WHERE batch = ?1 AND image"
        # One JSON array is several times faster to fetch than 100,000 rows.
        return sorted(
            json.loads(self.query(f"SELECT json_group_array(image) FROM ({select})", batch_id)[0][0])
        )

    def list_class_names(self, batch_id: int) -> list[str]:
        """Return the model's class names, as stored in the batch's probabilities."""
        results = self._select("batch = ?1 AND probabilities != '{}' LIMIT 1", batch_id)
        return list(results[0].probabilities) if results else []

    def list_segmented_image_ids(self, batch_id: int) -> list[int]:
        """Return all the batch's image ids if it grades colonies or cells, and none if it grades whole
        fields.
        """
        # `samples` is the outer loop of the join, since most projects have no object samples.
        select_any_object = """SELECT 1 FROM samples s CROSS JOIN results r ON r.sample = s.id
            WHERE finder > '' AND +batch = ?1 LIMIT 1"""
        return self.list_image_ids(batch_id) if self.query(select_any_object, batch_id) else []

    def get_file_names(self, batch_id: int) -> set[str]:
        return {row[0] for row in self.query("SELECT file FROM results WHERE batch = ?1", batch_id)}

    def get_object_masks(self, batch_id: int) -> dict[int, tuple[int, bytes]]:
        """Return the object number and the serialized mask of each colony or cell in the batch, by sample
        id.
        """
        rows = self.query(
            "SELECT sample, region, outline FROM results r JOIN samples s ON s.id = sample "
            "WHERE batch = ?1 AND region",
            batch_id,
        )
        return {sample_id: (object_number, mask) for sample_id, object_number, mask in rows}

    def list_spot_checks(self, model_id: int) -> list[GradingResult]:
        return self._select("spot_check AND batch IN (SELECT id FROM batches WHERE model = ?1)", model_id)

    def list_failures(self, batch_id: int, limit: int) -> list[GradingResult]:
        return self._select("batch = ?1 AND status IN ('unreadable', 'skipped') LIMIT ?2", batch_id, limit)

    def _select(self, condition: str, *parameters: object) -> list[GradingResult]:
        rows = self.query(f"SELECT {', '.join(RESULT_COLUMNS)} FROM results WHERE {condition}", *parameters)
        return [decode_result(row) for row in rows]
