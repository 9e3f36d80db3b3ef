"""The entry point that every write passes through."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

from cellqc.core.errors import InvalidParameterError

Parameters = ParamSpec("Parameters")
ReturnValue = TypeVar("ReturnValue")

_logger = logging.getLogger(__name__)
_active_service: ContextVar[str | None] = ContextVar("active_write_service", default=None)


def get_active_write_service() -> str | None:
    """Return the name of the outermost write service that this thread is in, if any."""
    return _active_service.get()


def write_service(function: Callable[Parameters, ReturnValue]) -> Callable[Parameters, ReturnValue]:
    """Mark a service that changes stored data, and log each call with the acting user.

    The acting user is the `author` parameter or, for a method without one, `self.author`. A service that
    another one calls is part of the caller's operation, so only the outermost call is logged.
    """
    function_signature = signature(function)
    if not {"author", "self"} & function_signature.parameters.keys():
        raise TypeError(f"{function.__qualname__} writes, so it needs an `author` parameter.")

    @wraps(function)
    def call_service(*args: Parameters.args, **kwargs: Parameters.kwargs) -> ReturnValue:
        bound_arguments = function_signature.bind(*args, **kwargs)
        bound_arguments.apply_defaults()
        arguments = bound_arguments.arguments
        author = arguments["author"] if "author" in arguments else arguments["self"].author
        if not author.strip():
            raise InvalidParameterError(f"author must name the acting user, got {author!r}.")
        if _active_service.get():
            return function(*args, **kwargs)
        project = arguments.get("project") or getattr(arguments.get("self"), "project", None)
        # A `Project` is logged by its directory name, which is its id, and a project name as it is.
        project_id = project.directory.name if project and hasattr(project, "directory") else project
        _logger.info("%s by %r, project %r", function.__qualname__, author, project_id)
        token = _active_service.set(function.__qualname__)
        try:
            return function(*args, **kwargs)
        finally:
            _active_service.reset(token)

    return call_service
