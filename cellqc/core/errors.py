"""The errors that a user can act on. Each message is a sentence that says what to do."""


class CellQCError(Exception):
    """The base class. Pages and commands catch it and show its message."""

    # A failed job stores this value, so it must not change when a class is renamed.
    code = "CellQCError"


class UnreadableImageError(CellQCError):
    """The file looks like an image but cannot be decoded."""

    code = "UnreadableImage"


class NotAnImageError(UnreadableImageError):
    """The file is something else, such as a note or a table."""

    code = "NotAnImage"


class ImageReaderError(UnreadableImageError):
    """The file may be valid: its reader is missing, or failed in a way that does not indicate corruption."""

    code = "ReaderFault"


class UnusableImageError(CellQCError):
    """The image can be decoded, but a method cannot extract features from it."""

    code = "UnusableImage"


class LimitExceededError(CellQCError):
    """The input exceeds a documented limit."""

    code = "LimitExceeded"


class InvalidTableError(CellQCError):
    """A table cannot be parsed, or is ambiguous."""

    code = "BadTable"


class InvalidParameterError(CellQCError):
    """A parameter has an unknown name or an invalid value."""

    code = "BadSetting"


class InvalidOutputError(InvalidParameterError):
    """An output cannot be written, or would replace a file that must be kept. `cause` is a short code."""

    code = "BadOutput"

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(cause, message)
        self.cause, self.message = cause, message

    def __str__(self) -> str:
        return self.message


class InsufficientLabelsError(CellQCError):
    """There are too few labels for the requested operation."""

    code = "TooFewLabels"


class FitFailedError(CellQCError):
    """A classifier cannot be fitted reliably on these data."""

    code = "FitFailed"


class IncompatibleModelError(CellQCError):
    """A model file is corrupt, or from a newer release."""

    code = "IncompatibleModel"


class WorkspaceError(CellQCError):
    """The workspace cannot be opened or written."""

    code = "WorkspaceError"


class InvalidDocumentError(WorkspaceError, ValueError):
    """A document to be stored or read has an unknown key, a missing key or a value of the wrong type."""


class WeightsUnavailableError(CellQCError):
    """The encoder's weights are missing or wrong, and cannot be fetched."""

    code = "WeightsUnavailable"


class JobCanceledError(CellQCError):
    """The user stopped the job."""

    code = "Cancelled"


def get_error_code(error_type: type[Exception]) -> str:
    return error_type.code if issubclass(error_type, CellQCError) else error_type.__name__


def format_error_message(error: Exception) -> str:
    """Return the user-facing message for any `error`."""
    if isinstance(error, CellQCError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs and try again. Saved work is kept."
    if isinstance(error, OSError):
        filename_suffix = f" ({error.filename})" if error.filename else ""
        return (
            f"A file could not be read or written: {error.strerror or error}{filename_suffix}. Check that its disk is "
            "connected and has free space, then try again. Saved work is kept."
        )
    return f"Something unexpected went wrong ({type(error).__name__}: {error}). Saved work is kept."
