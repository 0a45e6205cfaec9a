"""`sealmark audit replay`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import RequestError, UnavailableError
from sealmark.core.io.files import creating
from sealmark.core.io.images import digests, read_image
from sealmark.core.profiles.loaded_key import LoadedKey, Part, part_name
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.commands.audit.outcomes import OK, failed, json_option
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import default_store, open_log
from sealmark.registry.audit import entries
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.folder import AuditFolder


@click.command()
@click.argument("index", type=click.IntRange(0))
@click.argument("image", type=PATH)
@click.option("--receipt", type=PATH, metavar="FILE", help="Write the replay's receipt there.")
@json_option
@click.pass_obj
def replay(catalog: Catalog, index: int, image: Path, receipt: Path | None, as_json: bool) -> int:
    """Decide again under an entry's keys, profiles and thresholds. Exits with 1 on a difference.

    It takes only the image that the entry is about, and the outcome becomes a signed entry.
    """
    store, builder = default_store(catalog), StackBuilder(catalog)
    if not (store.exists and AuditFolder(store.path).exists):
        raise RequestError(
            "a replay needs the operator's watermark key and log; ask the operator to run it with "
            "--receipt, and check that with `sealmark audit check-receipt`"
        )
    if receipt and receipt.exists():
        raise RequestError(f"{receipt} already exists; choose another name")
    with open_log(catalog) as log, terminal() as out:
        try:
            entry = entries.require_known(log.proven(index).entry)
        except Contradiction as error:
            return failed(out, str(error), as_json)
        if entry["kind"] != "decision":
            raise RequestError(
                f"entry {index} is a {entry['kind']} event; find a decision with `audit list`"
            )
        if entry["sha256"] not in digests(image):
            return failed(
                out,
                f"entry {index} is about another image, with SHA-256 {entry['sha256']}",
                as_json,
            )
        own = {key.id: key for key in store.keyring().keys}
        keys = []
        for searched in entry["keys"]:
            if (key := own.get(searched["id"])) is None:
                raise AuditError(f"key {searched['id']} is not in this home; replay where it is")
            stack = store.stack(key, builder, log.folder.profile(searched["profile"]))
            state = "revoked" if searched["revoked"] else "retired"
            loaded_key = store.load_key(key, stack)
            check = partial(_check_as_then, loaded_key, entry.get("skipped", ()))
            keys.append(replace(loaded_key, state=state, run_drift_check=check))
        with out.progress("Deciding again"):
            picture, effort = read_image(image), Effort(entry["effort"])
            decision = examine(keys, [picture], float(entry["fpr"]), effort)[0].decision
        if not set(decision.skipped) <= set(entry.get("skipped", ())):
            raise UnavailableError(
                f"entry {index} used more than can run here. {decision.notes[0][:-1]}"
            )

        then = {"verdict": entry["verdict"], **entry["findings"], "key": entry["key_id"]}
        now = {"verdict": decision.verdict, **decision.findings.as_json(), "key": decision.key_id}
        # An entry about a PIL image has the digest of its pixels, and not that of this file.
        decision = replace(decision, sha256=entry["sha256"])
        made = entries.replay_entry(index, decision, now == then, datetime.now(UTC))
        (proof,) = log.append([made])
        if receipt:
            with creating(receipt) as file:
                file.write(proof.encode())
        if as_json:
            out.json({"ok": now == then, "then": then, "now": now, "receipt": proof})
            return 0 if now == then else EXIT_CHECK_FAILED
        for name, value in now.items():
            change = "" if value == then[name] else f"  is now {value or 'none'}"
            out.say((f"{name:<10}", "dim"), then[name] or "none", (change, "bold red"))
        if decision.key_id and own[decision.key_id].state == "revoked" != entry["verdict"]:
            out.say("That key has been revoked since.")
        if now != then:
            return failed(out, f"the decision differs from the one that {entry['software']} made")
        out.say(OK, f"Entry {index} replays to the same decision, and the log says so.")
    return 0


def _check_as_then(loaded_key: LoadedKey, skipped: Sequence[str], part: Part) -> None:
    if part_name(part) in skipped:
        raise UnavailableError("it did not run when the entry was made")
    loaded_key.run_drift_check(part)
