"""Workers decide. The driver alone reads the files and writes to the log."""

import json
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import repeat
from pathlib import Path

from sealmark.core.batches import batched
from sealmark.core.effort import Effort
from sealmark.core.errors import ImageError, ItemError
from sealmark.core.files import replace_file
from sealmark.core.home import Home
from sealmark.core.images import Attachment, read_file
from sealmark.core.profile import Profile
from sealmark.core.reading import muting_pillow, read_batch
from sealmark.core.signet import Signet
from sealmark.core.stack import Workshop
from sealmark.core.verdict import Decision, Failure
from sealmark.core.verifying import decide
from sealmark.plugins.ray.options import Confided, Workers
from sealmark.registry.keyring import Entry
from sealmark.registry.store import Store

Result = Decision | Failure


@dataclass(frozen=True)
class _File:
    path: str
    attachments: tuple[Attachment, ...] = ()
    error: ImageError | None = None


@dataclass(frozen=True)
class _Keys:
    """All about the keys to search but their secrets."""

    home: Path
    entries: tuple[str, ...]
    profiles: tuple[str, ...]
    probes: tuple[bytes | None, ...]


def _travelling(store: Store, signets: Sequence[Signet]) -> tuple[_Keys, tuple[str, ...]]:
    keyring = store.keyring()
    entries = [keyring.find(s.key_id).model_copy(update={"state": s.state}) for s in signets]
    paths = (store.probes_path(signet.key_id) for signet in signets)
    keys = _Keys(
        store.path,
        tuple(entry.model_dump_json(exclude={"secret"}) for entry in entries),
        tuple(signet.stack.profile.model_dump_json() for signet in signets),
        tuple(path.read_bytes() if path.exists() else None for path in paths),
    )
    return keys, tuple(entry.secret.get_secret_value() for entry in entries)


def verify_on(
    pool: Workers,
    store: Store,
    home: Home,
    paths: Iterable[str],
    *,
    fpr: float,
    effort: str,
    explain: bool,
    actor: str | None,
    case: str | None,
) -> Iterator[Result]:
    sent: deque[tuple[Sequence[Signet], list[_File]]] = deque()

    def tasks() -> Iterator[Confided[list[Result]]]:
        known: Sequence[Signet] = ()
        for batch in batched(paths):
            signets = home.keys.all()  # anew each time, so that a revocation takes hold
            if list(map(id, signets)) != list(map(id, known)):
                known, (keys, secrets) = signets, _travelling(store, signets)
            contents, files = [], []
            for path in batch:
                try:
                    contents.append(read_file(Path(path)))
                    # Here, since whom to trust is for this home to say, not for a worker's.
                    files.append(_File(path, home.inspect(contents[-1])))
                except ImageError as error:
                    files.append(_File(path, error=error))
            sent.append((known, files))
            yield Confided(partial(_decide, keys, contents, fpr, Effort(effort), explain), secrets)

    for answer in pool.map(tasks()):
        signets, files = sent.popleft()
        answers = repeat(Failure(None, answer)) if isinstance(answer, ItemError) else iter(answer)
        results: list[Result] = []
        for file in files:
            result = Failure(None, file.error) if file.error else next(answers)
            if isinstance(result, Decision):
                result = replace(result, actor=actor, case=case, attachments=file.attachments)
            results.append(replace(result, path=file.path))
        yield from home.announce(results, signets)


def _decide(
    keys: _Keys,
    contents: Sequence[bytes],
    fpr: float,
    effort: Effort,
    explain: bool,
    secrets: tuple[str, ...],
    workshop: Workshop,
) -> list[Result]:
    with muting_pillow():
        read = read_batch(contents)
    return decide(_signets(keys, secrets, workshop, effort), read, fpr, effort, explain)


@lru_cache(maxsize=2)
def _signets(
    keys: _Keys, secrets: tuple[str, ...], workshop: Workshop, effort: Effort
) -> list[Signet]:
    """Each is checked for drift at once, since a worker's libraries may not be the home's."""
    signets, parts = [], zip(keys.entries, secrets, keys.profiles, keys.probes, strict=True)
    home = Store(keys.home, workshop.catalog)  # its bundled models, if this machine can see them
    with tempfile.TemporaryDirectory() as folder:
        scratch = Store(folder, workshop.catalog)
        for fields, secret, profile, probes in parts:
            entry = Entry.model_validate(json.loads(fields) | {"secret": secret})
            if probes:
                replace_file(scratch.probes_path(entry.id), probes)
            stack = home.stack(entry, workshop, Profile.model_validate_json(profile))
            signets.append(scratch.signet(entry, stack))
            signets[-1].warm_up(effort)
    return signets
