"""The classes of a pixel classifier, and their roles."""

import re
from collections.abc import Iterable, Mapping, Sequence

from cellqc.core.errors import InvalidParameterError
from cellqc.segmentation.semantic.result import ROLES, Role, SegmentationClass

MAX_CLASS_COUNT = 16
# The first match decides, so "undifferentiated" comes before "differentiated", and both before "colony".
_ROLE_PATTERNS: tuple[tuple[Role, str], ...] = (
    ("colony", r"(un|non|not) ?diff"),
    ("differentiated", r"diff|bad\b"),
    ("feeder", r"feeder|i?mefs?\b"),
    ("ground", r"(back ?)?ground|bg\b|empty|blank|plastic|medi(um|a)\b|debris|dirt|dust|bubble|scratch|dead"),
    ("colony", r"colon|h?i?pscs?\b|h?escs?\b|stem\b|pluri|good\b|healthy|compact"),
    ("other", r"other"),
)


def infer_role(name: str, default: Role = "other") -> Role:
    """Return the role that a class's `name` suggests, or `default`."""
    normalized_name = re.sub(r"[\W_]+", " ", name.casefold()).strip()
    return next(
        (role for role, pattern in _ROLE_PATTERNS if re.search(rf"\b(?:{pattern})", normalized_name)), default
    )


def parse_classes(
    names: Iterable[str], default_roles: Mapping[int, Role] | None = None
) -> tuple[SegmentationClass, ...]:
    """Parse names such as "colony", or "rosette=differentiated" with an explicit role.

    `default_roles` gives a role, by class id from 1, for a name that suggests none.
    """
    classes = []
    for class_id, text in enumerate(names, 1):
        name, _, explicit_role = (part.strip() for part in text.partition("="))
        inferred_role = infer_role(name, (default_roles or {}).get(class_id, "other"))
        role = (
            next((role for role in ROLES if role == explicit_role.casefold()), None)
            if explicit_role
            else inferred_role
        )
        if role is None:
            raise InvalidParameterError(
                f"A class can count as {', '.join(ROLES)}, but not as “{explicit_role}”."
            )
        classes.append(SegmentationClass(name, role))
    check_classes(classes)
    return tuple(classes)


def check_classes(classes: Sequence[SegmentationClass]) -> None:
    if not 2 <= len(classes) <= MAX_CLASS_COUNT:
        raise InvalidParameterError(
            f"A map needs from 2 to {MAX_CLASS_COUNT} classes, such as ground and colony."
        )
    names = {pixel_class.name.strip().casefold() for pixel_class in classes}
    if "" in names or len(names) < len(classes):
        raise InvalidParameterError("Give each class of the map a name of its own.")
