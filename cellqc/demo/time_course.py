"""A synthetic week of three cell lines, in which each kind of action is due in some well."""

from datetime import date, timedelta

from cellqc.metadata.well_locations import normalize_plate_name
from cellqc.services.cultures.today import build_work_list, record_passage
from cellqc.services.placement.layouts import apply_layout, read_layout
from cellqc.storage.project import Project

# By plate and well: the line, the passage, and the confluence and differentiated fraction by days before
# today.
_TIME_COURSES: dict[tuple[str, str], tuple[str, int, dict[int, tuple[float, float]]]] = {
    ("Plate 1", "A1"): ("SYN-1", 12, {6: (0.22, 0), 5: (0.45, 0), 4: (0.8, 0)}),
    ("Plate 1", "B1"): ("SYN-2", 30, {6: (0.12, 0), 5: (0.24, 0)}),
    ("Plate 2", "A1"): ("SYN-1", 13, {2: (0.32, 0), 1: (0.62, 0), 0: (0.86, 0)}),
    ("Plate 2", "A2"): ("SYN-1", 13, {2: (0.1, 0), 1: (0.22, 0), 0: (0.42, 0)}),
    ("Plate 2", "A3"): ("SYN-1", 13, {2: (0.2, 0), 1: (0.48, 0), 0: (0.15, 0)}),
    ("Plate 2", "B1"): ("SYN-2", 31, {4: (0.1, 0), 2: (0.26, 0.06), 0: (0.52, 0.2)}),
    ("Plate 2", "B2"): ("SYN-3", 8, {4: (0.12, 0.1), 2: (0.3, 0.3), 0: (0.56, 0.55)}),
    ("Plate 2", "B3"): ("SYN-3", 8, {4: (0.17, 0), 2: (0.18, 0), 0: (0.19, 0)}),
}
_PARENT_WELL, _DAUGHTER_WELLS = ("Plate 1", "A1"), ("A1", "A2", "A3")


def list_week_field_parameters(today: date) -> list[tuple[str, int, float, float]]:
    """Return each field's file name, seed, confluence and differentiated fraction. A well has one seed all
    week.
    """
    return [
        (f"{today - timedelta(days_ago)}/{plate}/synthetic_well_{well}.png", 700 + seed, *fractions)
        for seed, ((plate, well), (_, _, time_course)) in enumerate(_TIME_COURSES.items())
        for days_ago, fractions in time_course.items()
    ]


def record_week_history(project: Project, author: str, today: date) -> None:
    """Assign cell lines to the week's wells, and record the passage that links the two plates."""
    rows = [
        f"{plate},{well},{line},{passage},{author}"
        for (plate, well), (line, passage, _) in _TIME_COURSES.items()
    ]
    table = "\n".join(["plate,well,line,passage,operator", *rows]).encode()
    apply_layout(project, read_layout(project, "Synthetic layout.csv", table), author)
    parent_well = normalize_plate_name(_PARENT_WELL[0]), "A01"
    well_snapshot = next(
        task.snapshot for task in build_work_list(project).tasks if task.snapshot[:2] == parent_well
    )
    passage_date = today - timedelta(4)
    record_passage(
        project,
        well_snapshot,
        "Plate 2",
        _DAUGHTER_WELLS,
        author,
        day=passage_date,
        note="Split one in three.",
    )
