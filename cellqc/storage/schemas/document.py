"""The base class of schemas, and validation against one."""

import json
from functools import cache
from typing import Any

from typing_extensions import TypedDict

from cellqc.core.errors import InvalidDocumentError


class Document(TypedDict):
    """A JSON object. An unknown key is an error, and so is a missing one unless it is `NotRequired`."""


# What `pydantic.with_config` does, without importing pydantic.
Document.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]


@cache
def _build_adapter(schema: Any) -> Any:
    # Imported here, since a command that reads no document should not pay for it.
    from pydantic import TypeAdapter

    return TypeAdapter(schema)


def validate_document(schema: Any, document: Any, subject: str) -> Any:
    """Return `document` with the types of `schema`, or raise an `InvalidDocumentError` that names `subject`."""
    from pydantic import ValidationError

    try:
        return _build_adapter(schema).validate_python(document)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}"
            for problem in error.errors()[:3]
        )
        raise InvalidDocumentError(f"The format of {subject} is not valid ({problems}).") from error


def dump_document(schema: Any, document: Any, subject: str, indent: int | None = None) -> str:
    """Return `document` as JSON, after validating it."""
    validate_document(schema, document, subject)
    return json.dumps(document, indent=indent)
