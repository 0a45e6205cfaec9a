"""A decision, as a person reads it in a terminal."""

from collections.abc import Mapping
from datetime import datetime

from sealmark.core.cli.terminal import Terminal
from sealmark.core.verdict import Decision, Failure, SealRecord, Verdict

_STYLES = {Verdict.AUTHENTIC: "bold cyan", Verdict.MARKED: "bold yellow", Verdict.UNMARKED: "bold"}
_WIDTH = 11


def show_result(
    out: Terminal,
    result: Decision | Failure,
    name: str | None = None,
    saved: Mapping[str, str] | None = None,
) -> None:
    name = name or result.path or "image"
    if isinstance(result, Failure):
        out.note((f"{'error':<{_WIDTH}}", "bold red"), f"{name}: {result.error}")
        return
    out.say((f"{result.verdict:<{_WIDTH}}", _STYLES.get(result.verdict, "bold red")), name)
    indent = " " * _WIDTH
    undone = [f"It was {result.geometry}."] if result.geometry else []
    for sentence in (result.verdict.sentence, *undone, *result.notes):
        out.say(indent, sentence)
    if record := result.record:
        out.say(indent, _on_record(record, result.verdict))
    if result.key_id:
        facts = [f"p < 1e{int(result.log10_p)}", f"key {result.key_id[:8]}"]
        if result.angle is not None:
            facts.insert(1, f"meaning moved {result.angle:.0f} degrees")
        if result.layout_angle is not None:
            facts.insert(1, f"layout moved {result.layout_angle:.0f} degrees")
        out.say(indent, (", ".join(facts), "dim"))
    for attachment in result.attachments:
        out.say(indent, attachment.sentence)
    for kind, path in (saved or {}).items():
        out.say(indent, (f"{kind}: {path}", "dim"))


def _on_record(record: SealRecord, verdict: Verdict) -> str:
    subject = "These very pixels were" if record.identical else "The picture with this mark was"
    when = f"{datetime.fromisoformat(record.sealed_at):%Y-%m-%d %H:%M} UTC"
    owner = f" for '{record.owner}'" if record.owner else ""
    early = ", before the key was revoked" if verdict == Verdict.REVOKED else ""
    return f"{subject} {record.kind} by {record.model}{owner} on {when}{early}."
