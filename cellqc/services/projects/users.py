"""The users of a project."""

from cellqc.core.errors import InvalidParameterError
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.services.writes import write_service
from cellqc.storage.project import Project


def list_users(project: Project) -> list[str]:
    user_names = {*project.settings.users, *project.labels.list_authors()}
    return sorted(user_names - {MACHINE_AUTHOR}, key=str.casefold)


def find_or_add_user(project: Project, entered_name: str) -> str:
    """Return the user that matches `entered_name`, ignoring case and spacing. Add the user if there is
    none.
    """
    if not (name := " ".join(entered_name.split())):
        raise InvalidParameterError("Type your name. It is stored with your answers.")
    if not (existing_name := _find_user(project, name)):
        _add_user(project, name)
    return existing_name or name


def _find_user(project: Project, name: str) -> str | None:
    return next((user for user in list_users(project) if user.casefold() == name.casefold()), None)


@write_service
def _add_user(project: Project, author: str) -> None:
    """Add `author` as a user. Users add themselves, so the new user is also the acting user."""
    with project.database.transaction():
        if not _find_user(project, author):
            project.update_settings(users=[*project.settings.users, author])
