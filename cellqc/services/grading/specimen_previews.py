"""Images of graded specimens, with the grader's findings marked."""

from collections.abc import Sequence
from dataclasses import replace

from cellqc.core.types import FinalGrade, Finding
from cellqc.io.previews import encode_jpeg
from cellqc.io.region import ObjectMask
from cellqc.registration.mosaic import MosaicLayout
from cellqc.reports.overlays import draw_findings
from cellqc.services.grading.mosaic_grades import MosaicGrade
from cellqc.services.grading.review import is_grade_hidden
from cellqc.services.specimens.previews import decode_jpeg


def get_visible_findings(final_grade: FinalGrade) -> tuple[Finding, ...]:
    """Return no findings for an unanswered spot check, since they would bias the answer."""
    return () if is_grade_hidden(final_grade) else final_grade.result.findings


def get_visible_description(final_grade: FinalGrade) -> str:
    return "" if is_grade_hidden(final_grade) else final_grade.result.description


def mark_findings(jpeg: bytes, findings: Sequence[Finding]) -> bytes:
    """Return the `jpeg` of a whole specimen with a circle around each of `findings`."""
    return encode_jpeg(draw_findings(decode_jpeg(jpeg), findings)) if findings else jpeg


def get_anomaly_masks(mosaic_grade: MosaicGrade) -> list[ObjectMask]:
    """Return the anomalous areas of all the fields, in the mosaic's coordinates."""
    layout = mosaic_grade.layout
    offsets = dict(zip(layout.members, layout.offsets, strict=True))
    return [
        replace(mask, top=mask.top + y, left=mask.left + x)
        for final_grade in mosaic_grade.final_grades
        for x, y in [offsets[final_grade.result.image_id or 0]]
        for mask in map(ObjectMask.from_bytes, final_grade.result.anomaly_masks)
    ]


def sort_fields(layout: MosaicLayout) -> list[int]:
    """Return the members by rows from the top left, which is the order in which pages number them."""
    row_height = layout.field_shapes[0][0] / 2
    offsets = dict(zip(layout.members, layout.offsets, strict=True))
    return sorted(offsets, key=lambda member: (offsets[member][1] // row_height, offsets[member][0]))
