"""Builds one self-contained page from a run's results."""

from collections import Counter
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sealmark.core.cli.terminal import printable
from sealmark.core.errors import RequestError
from sealmark.core.io.files import prepare_folder, writing
from sealmark.core.verdict import Decision, Failure, Finding
from sealmark.plugins.lib.pages.heat import heat_map
from sealmark.plugins.lib.pages.rendering import image_uri, template
from sealmark.plugins.lib.pages.wording import NO_ANSWER, WORST_FIRST, in_plain_words
from sealmark.registry.provider import read_provider

_SIGNATURE = b"<!doctype html><!-- Sealmark report -->"


class Report:
    """Collects results, keeping only what the page shows of each."""

    def __init__(self, path: Path, home: Path) -> None:
        prepare_folder(path.parent)
        with writing(path):
            if path.is_dir() or (path.is_file() and not _is_ours(path)):
                raise RequestError(f"{path} exists and is not a report; choose another name")
        self.path, self._provider = path, read_provider(home)
        self._entries: list[dict[str, Any]] = []

    def add(self, result: Decision | Failure) -> None:
        entry: dict[str, Any] = {"name": printable(result.path or "image")}
        if isinstance(result, Failure):
            entry |= {"kind": "error", "label": NO_ANSWER, "error": printable(str(result.error))}
            entry["headline"] = "This file could not be checked."
        else:
            entry |= {"kind": str(result.verdict)} | _shown(result, self._provider)
        self._entries.append(entry | {"rank": WORST_FIRST.index(entry["label"])})

    def write(self, now: datetime) -> None:
        entries = sorted(self._entries, key=lambda entry: entry["rank"])
        page = template(__package__, "report.html").stream(
            entries=entries,
            tally=Counter((entry["rank"], entry["label"]) for entry in entries),
            made=f"{now:%Y-%m-%d %H:%M %Z}",
            version=version("sealmark"),
        )
        with writing(self.path), self.path.open("wb") as file:
            file.write(_SIGNATURE)
            page.dump(file, "utf-8")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) in (b"", _SIGNATURE)


def _shown(decision: Decision, provider: str | None) -> dict[str, Any]:
    evidence, preview = decision.evidence, decision.evidence.preview
    heat = (
        heat_map(evidence, preview, decision.findings.region == Finding.FAIL) if preview else None
    )
    plain = in_plain_words(decision, provider)
    return {
        **decision.as_json(),
        **vars(plain),
        "rests_on": plain.rests_on,
        "attached": [printable(attachment.sentence) for attachment in decision.attachments],
        "fpr": decision.fpr,
        "effort": str(decision.effort),
        "keys": len(decision.keys_searched),
        "poses": evidence.poses,
        "searched": evidence.searched,
        "size": evidence.size,
        "caption": printable(evidence.caption or ""),
        "limits": evidence.calibration,
        "preview": preview and image_uri(preview),
        "heat": heat and image_uri(heat),
    }
