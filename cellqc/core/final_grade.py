"""The rule by which a person's answer overrides an automatic result."""

from cellqc.core.types import FinalGrade, FinalState, GradingResult, ResultStatus


def resolve_final_grade(
    status: ResultStatus,
    suggestion: str,
    *,
    spot_check: bool = False,
    answer: str = "",
    unusable: bool = False,
) -> tuple[FinalState, str]:
    """Return the final state and grade. The grade is `suggestion`, `answer` or empty.

    `suggestion` is the grader's class. `answer` is a person's class, and `unusable` their rejection of the image.
    """
    if status in ("unreadable", "skipped"):
        return status, ""
    if unusable:
        return "unusable", ""
    if answer:
        return "answered", answer
    # A spot check waits too, since showing its grade would bias the answer.
    if status == "review" or spot_check:
        return "waiting", ""
    return ("automatic", suggestion) if status == "graded" else ("ungraded", "")


def create_final_grade(result: GradingResult, object_number: int = 0) -> FinalGrade:
    """Return the final grade of a `result` that is in no project, and so has no answer."""
    state, grade = resolve_final_grade(result.status, result.grade, spot_check=result.spot_check)
    return FinalGrade(result, None, state, grade, result.grade, None, False, object_number)
