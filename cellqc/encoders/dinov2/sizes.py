"""The published DINOv2 checkpoints that recipes can use."""

from dataclasses import dataclass

PATCH_SIZE = 14
HEAD_WIDTH = 64
# The last layers describe objects rather than texture, and graded cells worse, so they are not run.
OUTPUT_LAYERS = (3, 5, 7, 9)


@dataclass(frozen=True)
class Checkpoint:
    repository: str
    revision: str
    sha256: str
    megabytes: int


CHECKPOINTS = {
    "small": Checkpoint(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88,
    ),
    "base": Checkpoint(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        346,
    ),
}
