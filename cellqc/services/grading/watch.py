"""Polling of a directory for new images, which are added to a project and graded if it has a model."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from cellqc.core.cache import build_cache_key
from cellqc.core.environment import get_default_author
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE, iter_extracted_features
from cellqc.io.channel_pairing import can_have_sibling_channels
from cellqc.io.discovery import discover_images, iter_files
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.pipeline.graders import create_model_grader
from cellqc.services.grading.classify import create_batch
from cellqc.services.grading.grader import CHUNK_SIZE, BatchGrader
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.placement.synchronization import sync_cultures
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.training.models import open_model
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.workspace import Workspace

# The fraction of automatic grades that go to blind review, and how long a file must be unchanged to be read.
SPOT_CHECK_FRACTION, SETTLE_SECONDS = 0.02, 3.0
WATCHING_STAGE, DIRECTORY_MISSING_STAGE = "Watching", "Waiting for the folder to come back"


@dataclass
class DirectoryWatcher:
    """Grades each image once, across restarts, and again only if its pixels change.

    A file is read once it has been unchanged for `settle_seconds`. An unreadable file, or one that lacks
    its partner channel, is reported only after `timeout_seconds`. A file named like a stain waits as long,
    since its other channels may follow.
    """

    project: Project
    directory: Path
    author: str
    spot_check_fraction: float
    settle_seconds: float
    timeout_seconds: float = 60.0
    # By path: the file's signature (size and modification time), and when that was first observed.
    _file_states: dict[str, tuple[str, float]] = field(default_factory=dict)
    # Processed files that are past the timeout. They are not reopened at each poll.
    _finished_states: dict[str, tuple[str, float]] = field(default_factory=dict)
    _is_caught_up: bool = False

    def __post_init__(self) -> None:
        self.directory = self.directory.expanduser().resolve()
        self._get_load_settings()
        if self.project.workspace_directory.resolve().is_relative_to(self.directory):
            raise InvalidParameterError(
                "That folder holds the CellQC workspace itself. Watch a folder of images."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold an exclusive lock, since two watchers of one directory would grade every image twice."""
        lock = FileLock(
            self.project.directory / "jobs" / f"watch-{build_cache_key(str(self.directory))}.lock"
        )
        try:
            with lock.acquire(blocking=False):
                yield
        except Timeout as error:
            raise InvalidParameterError(
                f"{self.directory} is already being watched for this project."
            ) from error

    def poll_directory(self, progress: ProgressCallback = ignore_progress) -> int:
        """Grade the new, settled inputs and return their count, which is 0 if the directory is missing."""
        if not self._refresh_file_states() and self._is_caught_up or not self.directory.is_dir():
            return 0
        load_settings, processed_files = (
            self._get_load_settings(),
            self.project.watched_files.get_processed_files(str(self.directory)),
        )
        self._finished_states = {
            path: file_state
            for path, file_state in self._finished_states.items()
            if self._file_states.get(path) == file_state
        }
        sources = discover_images([self.directory], load_settings, excluded_paths=self._finished_states)
        changed_sources = [
            source
            for source in sources
            if processed_files.get(source.name, ("",))[0] != self._get_signature(source)
        ]
        pending_paths = {path for source in changed_sources for path in self._get_file_states(source)}
        for source in sources:
            if not source.problem and self._get_idle_seconds(source) >= self.timeout_seconds:
                self._finished_states |= {
                    path: file_state
                    for path, file_state in self._get_file_states(source).items()
                    if path not in pending_paths
                }
        settled_sources = [
            source for source in changed_sources if self._get_idle_seconds(source) >= self.settle_seconds
        ]
        self._is_caught_up, added_count = len(settled_sources) == len(changed_sources), 0
        for start in range(0, len(settled_sources), CHUNK_SIZE):
            progress("Adding new images", start, len(settled_sources))
            added_count += self._add_sources(
                settled_sources[start : start + CHUNK_SIZE], load_settings, processed_files, progress
            )
        return added_count

    def poll_forever(self, progress: ProgressCallback, notify: Callable[[str], object]) -> None:
        is_present = True
        while True:
            progress(WATCHING_STAGE if is_present else DIRECTORY_MISSING_STAGE, 0, 0)
            if added_count := self.poll_directory(progress):
                notify(f"{time.strftime('%H:%M:%S')} Added {added_count:,}.")
            if is_present != (is_present := self.directory.is_dir()):
                notify(
                    "The folder is back."
                    if is_present
                    else "The folder has gone. Reconnect it, and watching goes on."
                )
            time.sleep(1)

    def process_existing_files(self) -> int:
        """Process every file that is not being written, including unreadable ones, and return the count."""
        self.timeout_seconds = 0
        self._refresh_file_states()
        time.sleep(self.settle_seconds)
        return self.poll_directory()

    @write_service
    def _add_sources(
        self,
        sources: list[ImageSource],
        load_settings: LoadSettings,
        processed_files: dict[str, tuple[str, str]],
        progress: ProgressCallback,
    ) -> int:
        ready_sources: list[ImageSource] = []
        outcomes: dict[str, tuple[str, str]] = {}

        def mark_processed(source: ImageSource) -> None:
            self.project.watched_files.mark_processed(
                str(self.directory), source.name, *outcomes[source.name], is_image=not source.problem
            )

        cache = get_feature_cache(self.project.workspace_directory)
        for extracted_features in iter_extracted_features(
            sources, PROPERTIES_ONLY_RECIPE, load_settings, cache
        ):
            source = extracted_features.source
            outcomes[source.name] = (
                self._get_signature(source),
                extracted_features.properties.fingerprint if extracted_features.properties else source.reason,
            )
            should_wait = (source.problem or can_have_sibling_channels(source, load_settings)) and (
                self._get_idle_seconds(source) < self.timeout_seconds
            )
            if should_wait or not self._is_unchanged(source):
                self._is_caught_up = False
            elif processed_files.get(source.name, ("", None))[1] == outcomes[source.name][1]:
                mark_processed(source)
            else:
                ready_sources.append(source)
        if ready_sources:
            BatchGrader(
                self.project, self._get_or_create_daily_batch(), self.spot_check_fraction, mark_processed
            ).grade_sources(ready_sources, progress)
        sync_cultures(self.project)
        return len(ready_sources)

    def _get_load_settings(self) -> LoadSettings:
        if (active_model := self.project.models.get_active()) is None:
            return get_load_settings(self.project)
        model = open_model(self.project, active_model)
        if not create_model_grader(model).reads_images:
            raise InvalidParameterError(
                "The active model grades tables of features, not images. Choose another."
            )
        return model.load_settings

    def _get_or_create_daily_batch(self) -> Batch:
        name, active_model = (
            f"{self.directory.name} (watched, {date.today()})",
            self.project.models.get_active(),
        )
        rule = self.project.rules.get_active()
        grader_ids = (None, rule.id) if rule else (active_model and active_model.id, None)
        matching_batches = (
            batch
            for batch in self.project.results.list_batches()
            if batch.name == name and (batch.model_id, batch.rule_id) == grader_ids
        )
        return next(matching_batches, None) or create_batch(self.project, name, self.author)

    def _refresh_file_states(self) -> bool:
        previous_states, now, self._file_states = self._file_states, time.monotonic(), {}
        for path in map(str, iter_files(self.directory)):
            signature = _read_file_signature(path)
            self._file_states[path] = (
                previous_states[path]
                if path in previous_states and previous_states[path][0] == signature
                else (signature, now)
            )
        return self._file_states != previous_states

    def _get_file_states(self, source: ImageSource) -> dict[str, tuple[str, float]]:
        """Return the states of the source's files. Zip members have none, since a zip opens only when
        complete.
        """
        watched_paths = [
            str(source_path)
            for source_path in (source.path, source.nucleus_path)
            if source_path and source_path.is_relative_to(self.directory)
        ]
        return {path: self._file_states.get(path, ("new", math.inf)) for path in watched_paths}

    def _get_signature(self, source: ImageSource) -> str:
        return " ".join(signature for signature, _ in self._get_file_states(source).values()) or str(
            source.path.parent.name
        )

    def _get_idle_seconds(self, source: ImageSource) -> float:
        return min(
            (
                time.monotonic() - first_seen_time
                for _, first_seen_time in self._get_file_states(source).values()
            ),
            default=math.inf,
        )

    def _is_unchanged(self, source: ImageSource) -> bool:
        return all(
            _read_file_signature(path) == signature
            for path, (signature, _) in self._get_file_states(source).items()
        )


def watch_directory(
    folder: str | Path,
    project: str | None = None,
    *,
    once: bool = False,
    spot_checks: float = SPOT_CHECK_FRACTION,
    settle: float = SETTLE_SECONDS,
    tell: Callable[[str], object] = lambda sentence: None,
) -> None:
    """Add the images in `folder` to a project as they are written, until interrupted.

    `project` is a project's name; by default, the one opened last. With `once`, only the existing images
    are added. `spot_checks` is the fraction of automatic grades that go to blind review. `settle` is the
    number of seconds that a file must be unchanged before it is read. `tell` is called with each status
    message.
    """
    watcher = DirectoryWatcher(
        Workspace().resolve_project(project), Path(folder), get_default_author(), spot_checks, settle
    )
    with watcher.acquire_lock():
        if once:
            tell(f"Added {watcher.process_existing_files():,} to {watcher.project.name}.")
        else:
            tell(f"Watching {folder} for the project {watcher.project.name}. Press Ctrl+C to stop.")
            watcher.poll_forever(ignore_progress, tell)


def run_watch_job(
    project: Project, progress: ProgressCallback = ignore_progress, *, folder: str, author: str
) -> None:
    """Watch `folder` until the job is canceled."""
    watcher = DirectoryWatcher(project, Path(folder), author, SPOT_CHECK_FRACTION, SETTLE_SECONDS)
    with watcher.acquire_lock():
        watcher.poll_forever(progress, print)


def _read_file_signature(path: str) -> str:
    with suppress(OSError):
        file_stat = Path(path).stat()
        return f"{file_stat.st_size}:{file_stat.st_mtime_ns}"
    return "gone"
