"""The log's errors."""

from sealmark.core.errors import SealmarkError


class AuditError(SealmarkError):
    """The log can't be reached, read or written."""


class Contradiction(AuditError):
    """A log, export, checkpoint or receipt is not what was signed."""
