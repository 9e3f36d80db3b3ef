"""The state of a background job, as stored and as shown."""

from dataclasses import dataclass
from typing import Any, Literal

from cellqc.core.errors import get_error_code

JobState = Literal["starting", "running", "done", "failed", "cancelled", "dead"]


@dataclass(frozen=True)
class Job:
    id: int
    kind: str
    arguments: dict[str, Any]
    state: JobState
    started: float
    stage: str
    done: int
    total: int
    message: str
    result: Any
    # The exception's code, if it failed.
    error_code: str
    dismissed: bool

    def has_failed_with(self, error_type: type[Exception]) -> bool:
        return self.error_code == get_error_code(error_type)

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")
