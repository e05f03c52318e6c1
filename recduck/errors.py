"""recduck's exception classes. Each message is one line that names the cause and the remedy."""

from recduck.messages import format_for_python


class RecduckError(Exception):
    """The base class. Raised directly for a valid request that the data or the database file does not allow."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # in command-line syntax; `str(error)` is in Python syntax

    def __str__(self) -> str:
        return format_for_python(self.message)


class UsageError(RecduckError):
    """Invalid arguments: an unknown model or option, or conflicting options."""


class UnknownOptionError(UsageError, TypeError):
    """A keyword argument that the method does not accept."""


class UnavailableError(RecduckError):
    """A file is locked or temporarily not writable. A retry may succeed."""


class UnknownUserError(RecduckError, LookupError):
    """A user id that has no events and no traits."""


class UnknownItemError(RecduckError, LookupError):
    """An id or title that matches no item, or more than one."""
