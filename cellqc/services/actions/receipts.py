"""The outcome of an action, stored in the transaction that applies it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cellqc.services.actions.schemas import Action
from cellqc.storage.action_receipts import ActionReceiptRepository
from cellqc.storage.project import Project


@dataclass(frozen=True)
class Receipt:
    """`message` tells the user what an undo reverted, or why an action was rejected.

    `restored_sample_ids` are the samples whose labels an undo reverted.
    """

    message: str = ""
    restored_sample_ids: list[int] = field(default_factory=list)


def find_receipt(project: Project, action_id: str) -> Receipt | None:
    receipt_row = ActionReceiptRepository(project.database).find(action_id)
    return Receipt(*receipt_row) if receipt_row else None


def run_once(project: Project, action: Action, apply: Callable[[], Receipt | None]) -> Receipt:
    """Call `apply` and store its receipt atomically, or return the receipt that `action` already has."""
    with project.database.transaction():
        if receipt := find_receipt(project, action.id):
            return receipt
        receipt = apply() or Receipt()
        ActionReceiptRepository(project.database).add(
            action.id, action.author, receipt.message, receipt.restored_sample_ids
        )
    return receipt
