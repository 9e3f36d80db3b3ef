"""Build today's work list, and record completed actions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import pandas as pd

from cellqc.core.errors import InvalidParameterError
from cellqc.cultures.actions import (
    ACTION_LABELS,
    Action,
    Recommendation,
    format_action,
    format_relative_day,
    recommend_action,
)
from cellqc.cultures.criteria import is_known
from cellqc.cultures.growth import fit_growth, forecast_confluence
from cellqc.cultures.succession import DONE_KEY, ENDING_ACTIONS, STARTED_KEY
from cellqc.cultures.types import MetadataAssignment
from cellqc.metadata.tables import normalize_text
from cellqc.metadata.well_locations import normalize_plate_name, normalize_well_name
from cellqc.services.cultures.well_summaries import get_lab_criteria, get_well_summaries
from cellqc.services.placement.synchronization import edit_cultures, record_change
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.writes import write_service
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project

# A vessel that has gone unimaged for this long, while others were imaged, has probably been thrown away.
STALE_VESSEL_AGE = timedelta(days=14)
_PRIORITY_BY_ACTION = {action: index for index, action in enumerate(ACTION_LABELS)}
# The verb for a completed action in the change history.
_DONE_VERBS: dict[Action, str] = {"passage": "Passaged", "discard": "Discarded", "clean up": "Cleaned up"}


class Task(NamedTuple):
    """A row of the work list. `state` holds the culture, its latest well summary and its growth fit."""

    state: Any
    recommendation: Recommendation

    @property
    def snapshot(self) -> "WellSnapshot":
        return _make_snapshot(self.state, self.state.rank if is_known(self.state.rank) else None)

    @property
    def title(self) -> str:
        return format_well_title(self.state)


class WellSnapshot(NamedTuple):
    """A well as it was displayed. `rank` is that of its last scan, or None if it had none."""

    vessel_key: str
    well: str
    rank: float | None
    # The change id of the passage that started its culture, or 0.
    started_by: int


def _make_snapshot(culture: Any, rank: float | None) -> WellSnapshot:
    return WellSnapshot(
        culture.vessel, culture.well, rank, int(culture.started_by) if is_known(culture.started_by) else 0
    )


@dataclass(frozen=True)
class WorkList:
    """`stale_cultures` are those of vessels that have not been imaged for a long time, with a
    `last_imaged` column.
    """

    now: datetime
    tasks: list[Task]
    stale_cultures: pd.DataFrame


def format_well_title(culture: Any) -> str:
    return culture.plate if culture.flask else f"{culture.plate} {culture.well}"


def fit_growth_curves(project: Project, lines: Iterable[str] | None = None) -> pd.DataFrame:
    """Fit the growth of the cultures of `lines`, or of all. Each fit is informed by the other cultures of
    its line.
    """
    repository = CultureRepository(project.database)
    line_keys = None if lines is None else set(map(normalize_text, lines))
    key_by_spelling = {
        line: normalize_text(line)
        for line in ("", *repository.list_cell_lines())
        if line_keys is None or normalize_text(line) in line_keys
    }
    time_series = repository.get_confluence_table(key_by_spelling)
    return fit_growth(time_series.assign(line=time_series.line.map(key_by_spelling)))


def build_work_list(project: Project, now: datetime | None = None) -> WorkList:
    """Return every active culture with its recommended action, most urgent first. It is empty for
    non-culture projects.
    """
    now, repository = now or datetime.now(), CultureRepository(project.database)
    cultures = repository.get_culture_table()
    active_cultures = cultures[
        cultures.current.astype(bool) & cultures.ended_by.isna() & is_culture_project(project)
    ]
    last_imaged_by_vessel = {
        vessel_summary.key: vessel_summary.last_imaged for vessel_summary in repository.list_vessels()
    }
    latest_time = min(
        now, datetime.fromisoformat(max(last_imaged_by_vessel.values(), default="") or now.isoformat())
    )
    active_cultures = active_cultures.assign(
        last_imaged=active_cultures.vessel.map(last_imaged_by_vessel).astype(str)
    )
    stale_cutoff = (latest_time - STALE_VESSEL_AGE).isoformat(" ")
    is_stale = active_cultures.last_imaged.between("0", stale_cutoff) & (
        active_cultures.seeded.astype(str) < stale_cutoff
    )
    recent_cultures = active_cultures[~is_stale]
    if recent_cultures.empty:
        return WorkList(now, [], active_cultures[is_stale])
    latest_summaries = get_well_summaries(
        project, recent_cultures, last_only=True, verdict_only=True
    ).set_index("culture")
    states = recent_cultures.join(
        latest_summaries[latest_summaries.columns.difference(recent_cultures.columns)]
    ).fillna({"clock": ""})
    # Drop cultures whose only image was unreadable.
    states = states[(states.clock != "") | states.started_by.notna()]
    growth_fits = fit_growth_curves(project, recent_cultures.line.unique()).drop(columns="hours")
    criteria = get_lab_criteria(project)
    states = states.join(growth_fits).reset_index()
    tasks = [
        Task(state, recommend_action(state, criteria.get_for_line(state.line), now))
        for state in states.itertuples(index=False)
    ]
    tasks.sort(
        key=lambda task: (
            _PRIORITY_BY_ACTION[task.recommendation.action],
            task.recommendation.sort_key,
            task.state.vessel,
            task.state.well,
        )
    )
    return WorkList(now, tasks, active_cultures[is_stale])


def build_task_rows(work_list: WorkList) -> list[dict[str, Any]]:
    """Return the rows that `cellqc today --json` prints."""
    rows = []
    for state, recommendation in work_list.tasks:
        forecast_by_suffix = dict(zip(("", "_low", "_high"), forecast_confluence(state, 24), strict=True))
        measurements = {"confluence": state.confluence, "differentiated": state.differentiated}
        measurements |= {f"confluence_in_24h{suffix}": value for suffix, value in forecast_by_suffix.items()}
        measurements["doubling_hours"] = state.doubling_hours
        rows.append(
            _build_task_row(state, format_action(recommendation, work_list.now), recommendation)
            | {
                name: round(float(value), 4) if is_known(value) else None
                for name, value in measurements.items()
            }
        )
    empty_measurements = dict.fromkeys(("confluence", "differentiated", "doubling_hours"))
    empty_measurements |= dict.fromkeys(f"confluence_in_24h{suffix}" for suffix in ("", "_low", "_high"))
    for state in work_list.stale_cultures.itertuples():
        reason = f"It was last imaged {format_relative_day(datetime.fromisoformat(state.last_imaged), work_list.now)}."
        rows.append(
            _build_task_row(state, ACTION_LABELS["not imaged"], Recommendation("not imaged", reason))
            | empty_measurements
        )
    return sorted(rows, key=lambda row: _PRIORITY_BY_ACTION[row["code"]])


def _build_task_row(state: Any, action_text: str, recommendation: Recommendation) -> dict[str, Any]:
    row = {"plate": state.plate, "well": state.well, "action": action_text, "reason": recommendation.reason}
    row |= {
        "code": recommendation.action,
        "due": recommendation.due.date().isoformat() if recommendation.due else None,
    }
    return row | {"line": state.line, "passage": state.passage}


@write_service
def mark_action_done(
    project: Project, snapshots: Sequence[WellSnapshot], action: Action, author: str, note: str = ""
) -> int | None:
    """Record that `action` was done, and return the change id, or None if it was already recorded.

    A discard ends the cultures.
    """
    with edit_cultures(project):
        assignments, titles = _build_done_assignments(project, snapshots, action)
        if not assignments:
            return None
        title = f"{_DONE_VERBS.get(action, 'Checked')} {_format_name_list(titles)}"
        return record_change(project, "action", title, author, assignments, note.strip())


@write_service
def close_vessels(project: Project, vessel_keys: Sequence[str], author: str) -> None:
    """End every culture of vessels that are no longer kept."""
    with edit_cultures(project):
        for vessel_key in vessel_keys:
            ranks = {
                location.well: location.rank
                for location in PlacementRepository(project.database).list_locations(vessel_key=vessel_key)
            }
            current_cultures = (
                CultureRepository(project.database)
                .get_culture_table(vessel_key)
                .query("current == 1")
                .itertuples()
            )
            mark_action_done(
                project,
                [_make_snapshot(culture, ranks.get(culture.well)) for culture in current_cultures],
                "discard",
                author,
                "No longer kept.",
            )


@write_service
def record_passage(
    project: Project,
    snapshot: WellSnapshot,
    plate: str,
    wells: Sequence[str],
    author: str,
    *,
    passage: str = "",
    note: str = "",
    day: date | None = None,
) -> int | None:
    """End a culture, and start its daughters in `wells` of `plate`. Empty `wells` means an untracked
    destination.

    A passage can be recorded late: scans of those wells after `day` then belong to the daughters. Return
    the change id, or None if the culture has already ended.
    """
    daughter_wells = list(dict.fromkeys(map(normalize_well_name, wells)))
    if "" in daughter_wells:
        raise InvalidParameterError("Write each well as B3 or B03, from A1 to P24.")
    if bool(daughter_wells) != bool(normalize_plate_name(plate)):
        raise InvalidParameterError("Give both the plate and the wells that the cells went into, or neither.")
    with edit_cultures(project):
        assignments, titles = _build_done_assignments(project, [snapshot], "passage")
        if not assignments:
            return None
        repository, vessel_key = CultureRepository(project.database), normalize_plate_name(plate)
        parent = (
            repository.get_culture_table(snapshot.vessel_key)
            .query("current == 1")
            .set_index("well")
            .loc[snapshot.well]
        )
        if (vessel_key, snapshot.well) in [(snapshot.vessel_key, well) for well in daughter_wells]:
            assignments = [_anchor_after_last_scan(project, assignments[0], day)]
        details = {"line": parent.line, "passage": passage.strip() or increment_passage(parent.passage)}
        details |= {"operator": author, "seeded": (day or date.today()).isoformat()}
        for well in daughter_wells:
            start_assignment = MetadataAssignment(STARTED_KEY, plate.strip(), plate_key=vessel_key, well=well)
            assignments.append(_anchor_after_last_scan(project, start_assignment, day))
            assignments += [
                MetadataAssignment(name, value, plate_key=vessel_key, well=well)
                for name, value in details.items()
                if value
            ]
        destination_text = (
            f" into {plate.strip()} {_format_name_list(daughter_wells)}" if daughter_wells else ""
        )
        return record_change(
            project, "action", f"Passaged {titles[0]}{destination_text}", author, assignments, note.strip()
        )


def increment_passage(passage: str) -> str:
    """Increment the trailing number: "31" gives "32", and "12+5" gives "12+6". Return "" if there is none."""
    stem = passage.rstrip("0123456789")
    return f"{stem}{int(passage[len(stem) :][:9]) + 1}" if stem != passage else ""


def _anchor_after_last_scan(
    project: Project, assignment: MetadataAssignment, day: date | None
) -> MetadataAssignment:
    """Return `assignment`, ordered after the last scan of its well up to the end of `day`."""
    locations, last_date = (
        PlacementRepository(project.database).list_locations(vessel_key=assignment.plate_key),
        (day or date.max).isoformat(),
    )
    earlier_locations = [
        location
        for location in locations
        if location.well == assignment.well and location.clock[:10] <= last_date
    ]
    return (
        assignment._replace(after_rank=earlier_locations[-1].rank, image_id=earlier_locations[-1].image)
        if earlier_locations
        else assignment._replace(after_rank=None, image_id=None)
    )


def _build_done_assignments(
    project: Project, snapshots: Sequence[WellSnapshot], action: Action
) -> tuple[list[MetadataAssignment], list[str]]:
    """Return an assignment and a title for each displayed culture that is still active and has `action`
    pending.
    """
    assignments, titles = [], []
    for vessel_key in dict.fromkeys(snapshot.vessel_key for snapshot in snapshots):
        active_cultures = (
            CultureRepository(project.database)
            .get_culture_table(vessel_key)
            .query("current == 1 and ended_by.isna()")
        )
        locations = PlacementRepository(project.database).list_locations(vessel_key=vessel_key)
        snapshot_by_well = {
            snapshot.well: snapshot for snapshot in snapshots if snapshot.vessel_key == vessel_key
        }
        for culture in active_cultures[active_cultures.well.isin(snapshot_by_well)].itertuples():
            rank, well_locations = (
                snapshot_by_well[culture.well].rank,
                [location for location in locations if location.well == culture.well],
            )
            image_by_rank = {
                location.rank: location.image
                for location in well_locations
                if location.culture == culture.Index
            }
            # A daughter started in the same well is not the culture that was displayed.
            if (
                _make_snapshot(culture, rank) != snapshot_by_well[culture.well]
                or rank is not None
                and rank not in image_by_rank
            ):
                continue
            if action not in ENDING_ACTIONS and action in culture.done.split(","):
                continue
            after_rank = rank if rank is not None else well_locations[-1].rank if well_locations else None
            assignments.append(
                MetadataAssignment(
                    DONE_KEY, action, image_by_rank.get(rank), vessel_key, culture.well, after_rank
                )
            )
            titles.append(format_well_title(culture))
    return assignments, titles


def _format_name_list(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 6 else f"{', '.join(names[:5])} and {len(names) - 5} more"
