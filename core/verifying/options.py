"""What a caller may choose when verifying. It is checked before any work."""

from dataclasses import dataclass

from sealmark.core.errors import RequestError
from sealmark.core.labels import require_label
from sealmark.core.verdict import Effort

DEFAULT_FPR = 1e-6
MIN_FPR = 1e-100


@dataclass(frozen=True)
class Options:
    fpr: float
    effort: str
    explain: bool = False
    """Whether a decision's evidence keeps a preview and a caption."""

    def __post_init__(self) -> None:
        require_rate(self.fpr)
        if self.effort not in list(Effort):
            names = ", ".join(Effort)
            raise RequestError(f"no effort is named {self.effort!r}; choose from {names}")


@dataclass(frozen=True)
class Labels:
    """Who asked, and under what reference: the caller's own words, for the log."""

    actor: str | None = None
    case: str | None = None

    def __post_init__(self) -> None:
        for name, text in vars(self).items():
            if text is not None:
                require_label(text, name)


def require_rate(fpr: float) -> None:
    if not MIN_FPR <= fpr < 1:
        raise RequestError(f"false-positive rate {fpr} is out of range; use one like 1e-6")
