"""The log's errors."""

from sealmark.core.errors import SealmarkError

RECOVER = "restore it with `sealmark restore`, or if it is lost, run `sealmark audit resume`"


class AuditError(SealmarkError):
    """The log can't be reached, read or written."""


class LostDatabase(AuditError):
    """The log's database is missing, empty or damaged. Trying again won't help."""


class Contradiction(AuditError):
    """A log, export, checkpoint or receipt is not what was signed."""
