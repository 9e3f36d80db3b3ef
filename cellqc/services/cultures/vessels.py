"""Queries on a project's vessels, cultures and image placements. Nothing here writes."""

import pandas as pd

from cellqc.cultures.types import Change, ChangeKind, ImageLocation, VesselSummary
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project


def list_vessels(project: Project) -> list[VesselSummary]:
    """Return every vessel, the most recently imaged first."""
    return CultureRepository(project.database).list_vessels()


def list_cell_lines(project: Project) -> list[str]:
    return CultureRepository(project.database).list_cell_lines()


def get_cultures(project: Project, vessel_key: str) -> pd.DataFrame:
    """Return a row for each of the vessel's cultures, past and current, indexed by culture id."""
    return CultureRepository(project.database).get_culture_table(vessel_key)


def get_latest_cultures(project: Project, vessel_key: str) -> pd.DataFrame:
    """Return a row for the most recent culture in each of the vessel's wells, indexed by well."""
    return get_cultures(project, vessel_key).drop_duplicates("well", keep="last").set_index("well")


def get_culture_image_ids(project: Project, cultures: pd.DataFrame) -> list[int]:
    """Return the ids of the images that count in `cultures`, which are rows of `get_cultures`."""
    return CultureRepository(project.database).get_field_table(cultures.index).image.tolist()


def list_placed_images(project: Project, vessel_key: str) -> list[ImageLocation]:
    """Return the vessel's images, ordered by scan, well and site."""
    return PlacementRepository(project.database).list_locations(vessel_key=vessel_key)


def list_unplaced_images(project: Project, limit: int) -> list[ImageLocation]:
    """Return up to `limit` images that have no well, the newest batch's first."""
    return PlacementRepository(project.database).list_unplaced(limit)


def count_unplaced_images(project: Project) -> int:
    return PlacementRepository(project.database).count_unplaced()


def list_changes(project: Project, *kinds: ChangeKind, limit: int) -> list[Change]:
    """Return the newest `limit` changes of these `kinds`, newest first."""
    return PlacementRepository(project.database).list_changes(*kinds, limit=limit)
