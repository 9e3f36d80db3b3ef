import itertools
import random

import pytest

from cellqc.core.errors import InvalidParameterError, WorkspaceError
from cellqc.services.actions.delivery import apply_action
from cellqc.services.actions.schemas import parse_action
from cellqc.services.labeling.session import LabelingSession
from cellqc.storage.action_receipts import ActionReceiptRepository
from cellqc.storage.project import Project
from cellqc.storage.workspace import Workspace
from cellqc.ui.outbox.receiver import OutboxReceiver

SAMPLE_IDS = range(1, 6)
_action_counter = itertools.count()


@pytest.fixture
def project(workspace_path):
    project = Workspace().create_project("Lab", ["good", "bad"])
    for sample_id in SAMPLE_IDS:
        project.samples.add_image(f"{sample_id}.png", f"hash{sample_id}")
    return project


def build_action(project, kind, sample_id, author="Ann", class_name="good"):
    action_index = next(_action_counter)
    fields = {"id": f"id-{action_index}", "projectId": str(project.id), "author": author, "senderId": "tab"}
    fields |= {
        "createdAt": action_index,
        "target": "labeling",
        "view": "queue",
        "kind": kind,
        "sampleIds": [sample_id],
    }
    if kind == "label":
        fields |= {"classNames": [class_name], "shownSuggestions": [None], "note": ""}
    return fields


def deliver_action(project, fields):
    return apply_action(project, parse_action(fields), "Someone else")


def get_labels(project):
    return {(label.author, label.sample_id): label.name for label in project.labels.list_latest_per_author()}


class RecordingListener:
    def __init__(self):
        self.handled_ids, self.messages = [], []

    def handle_transient(self, action):
        self.handled_ids.append(action["id"])

    def handle_applied(self, action, receipt):
        self.handled_ids.append(action.id)

    def show_message(self, message):
        self.messages += [message] * bool(message)


def send_message(receiver, actions, listener):
    message = {"sessionId": receiver.session_id, "senderId": "tab", "actions": actions}
    return receiver.process_message(message, listener, "Someone else")


@pytest.mark.parametrize("seed", range(5))
def test_process_message_matches_single_delivery_despite_duplicates_and_restarts(project, seed):
    rng, actions = random.Random(seed), []
    expected, undo_stacks = {}, {"Ann": [], "Bo": []}
    for _ in range(30):
        author = rng.choice(list(undo_stacks))
        if undo_stacks[author] and rng.random() < 0.35:
            sample_id, previous_name = undo_stacks[author].pop()
            actions.append(build_action(project, "undoLabel", sample_id, author))
            expected[author, sample_id] = previous_name
        else:
            sample_id, class_name = rng.choice(SAMPLE_IDS), rng.choice(["good", "bad"])
            undo_stacks[author].append((sample_id, expected.get((author, sample_id))))
            actions.append(build_action(project, "label", sample_id, author, class_name))
            expected[author, sample_id] = class_name

    delivered_count = 0
    while delivered_count < len(actions):
        start, stop = rng.randint(0, delivered_count), rng.randint(0, delivered_count + 6)
        send_message(
            OutboxReceiver(Project(project.directory), "key"), actions[start:stop], RecordingListener()
        )
        delivered_count = max(delivered_count, stop)
    revision = project.labels.get_revision()
    send_message(OutboxReceiver(project, "key"), actions, RecordingListener())
    assert get_labels(project) == {key: name for key, name in expected.items() if name}
    assert project.labels.get_revision() == revision


def test_process_message_rolls_back_and_retries_when_the_receipt_cannot_be_stored(project, monkeypatch):
    def raise_disk_full(*args):
        raise WorkspaceError("The disk is full.")

    receiver, listener = OutboxReceiver(project, "key"), RecordingListener()
    actions = [build_action(project, "label", 1), {"id": "next", "transient": True}]
    with monkeypatch.context() as patch, pytest.raises(WorkspaceError):
        patch.setattr(ActionReceiptRepository, "add", raise_disk_full)
        send_message(receiver, actions, listener)
    assert not project.labels.get_history() and not listener.handled_ids
    for _ in range(2):
        assert send_message(receiver, actions, listener) == listener.handled_ids == [actions[0]["id"], "next"]
    assert len(project.labels.get_history()) == 1


def test_process_message_reports_invalid_actions_and_applies_later_ones(project):
    listener = RecordingListener()
    actions = [
        build_action(project, "label", 99),
        build_action(project, "label", 1) | {"classNames": []},
        build_action(project, "label", 2) | {"projectId": "1"},
        build_action(project, "label", 3) | {"senderId": "another tab"},
    ]
    assert len(send_message(OutboxReceiver(project, "key"), actions, listener)) == 4
    assert len(listener.messages) == 3 and get_labels(project) == {("Ann", 3): "good"}
    assert actions[3]["id"] not in listener.handled_ids


def test_process_message_ignores_a_message_for_an_earlier_session(project):
    listener = RecordingListener()
    message = {"sessionId": "earlier", "senderId": "tab", "actions": [{"id": "save", "transient": True}]}
    assert (
        OutboxReceiver(project, "key").process_message(message, listener, "Ann") == listener.handled_ids == []
    )


def test_apply_action_undoes_the_named_step_and_keeps_a_later_one(project):
    deliver_action(project, build_action(project, "label", 1))
    delayed_undo = build_action(project, "undoLabel", 1)
    LabelingSession(project, "Ann").label_samples({2: "bad"})
    for _ in range(2):
        receipt = deliver_action(project, delayed_undo)
        assert (receipt.message, receipt.restored_sample_ids) == ("Took back 1 image marked good", [1])
    assert get_labels(project) == {("Ann", 2): "bad"}


def test_apply_action_keeps_a_review_answer_whose_batch_was_deleted(project):
    deliver_action(
        project, build_action(project, "label", 1) | {"view": "review", "batchId": 7, "note": "bubble"}
    )
    assert [(label.name, label.note) for label in project.labels.get_history()] == [("good", "bubble")]


def test_parse_action_rejects_an_unknown_key(project):
    with pytest.raises(InvalidParameterError):
        parse_action(build_action(project, "skip", 1) | {"samples": [2]})
