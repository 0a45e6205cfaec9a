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
from sealmark.core.errors import ImageError, ItemError
from sealmark.core.home import Home
from sealmark.core.io.files import replace_file
from sealmark.core.io.images import Attachment, read_file
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying.options import Labels, Options
from sealmark.core.verifying.steps import read_and_decide
from sealmark.core.verifying.threads import in_threads, tapering, thread_count
from sealmark.plugins.lib.ray.tasks import Task, Workers
from sealmark.registry.keyring import Entry
from sealmark.registry.probes import Estimates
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


def _travelling(store: Store, loaded_keys: Sequence[LoadedKey]) -> tuple[_Keys, tuple[str, ...]]:
    keyring = store.keyring()
    entries = [keyring.find(s.key_id).model_copy(update={"state": s.state}) for s in loaded_keys]
    paths = (store.probes_path(key.key_id) for key in loaded_keys)
    keys = _Keys(
        store.path,
        tuple(entry.model_dump_json(exclude={"secret"}) for entry in entries),
        tuple(key.stack.profile.model_dump_json() for key in loaded_keys),
        tuple(path.read_bytes() if path.exists() else None for path in paths),
    )
    return keys, tuple(entry.secret.get_secret_value() for entry in entries)


def verify_on(
    pool: Workers, store: Store, home: Home, paths: Iterable[str], options: Options, labels: Labels
) -> Iterator[Result]:
    sent: deque[tuple[Sequence[LoadedKey], list[_File]]] = deque()

    def tasks() -> Iterator[Task[Result]]:
        known: Sequence[LoadedKey] = ()
        for batch in batched(paths):
            loaded_keys = home.keys.load_all()  # anew each time, so that a revocation takes hold
            if list(map(id, loaded_keys)) != list(map(id, known)):
                known, (keys, secrets) = loaded_keys, _travelling(store, loaded_keys)
            contents, files = [], []
            for path in batch:
                try:
                    contents.append(read_file(Path(path)))
                    # Here, since whom to trust is for this home to say, not for a worker's.
                    files.append(_File(path, home.inspect(contents[-1])))
                except ImageError as error:
                    files.append(_File(path, error=error))
            sent.append((known, files))
            yield Task(partial(_decide, keys, options), contents, secrets)

    for answer in pool.map(tasks()):
        loaded_keys, files = sent.popleft()
        answers = (Failure(None, one) if isinstance(one, ItemError) else one for one in answer)
        results: list[Result] = []
        for file in files:
            result = Failure(None, file.error) if file.error else next(answers)
            if isinstance(result, Decision):
                result = replace(result, attachments=file.attachments)
            results.append(replace(result, path=file.path))
        yield from home.record(results, repeat(labels), loaded_keys)


def _decide(
    keys: _Keys,
    options: Options,
    contents: Sequence[bytes],
    secrets: tuple[str, ...],
    builder: StackBuilder,
) -> list[Result]:
    loaded_keys = _loaded_keys(keys, secrets, builder, Effort(options.effort))

    def work(batch: Sequence[bytes]) -> list[Result]:
        return read_and_decide(loaded_keys, batch, options)

    count = thread_count(loaded_keys)  # a worker may be a whole machine
    batches = tapering(contents, lambda: len(contents), count) if count > 1 else [contents]
    return [result for done in in_threads(work, batches, count) for result in done]


@lru_cache(maxsize=2)
def _loaded_keys(
    keys: _Keys, secrets: tuple[str, ...], builder: StackBuilder, effort: Effort
) -> list[LoadedKey]:
    """Each is checked for drift at once, since a worker's libraries may not be the home's."""
    loaded_keys, parts = [], zip(keys.entries, secrets, keys.profiles, keys.probes, strict=True)
    home = Store(keys.home, builder.catalog)  # its bundled models, if this machine can see them
    shared: Estimates = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Store(folder, builder.catalog)
        (scratch.path / "probes").mkdir()
        for fields, secret, profile, probes in parts:
            entry = Entry.model_validate(json.loads(fields) | {"secret": secret})
            if probes:
                replace_file(scratch.probes_path(entry.id), probes)
            stack = home.stack(entry, builder, Profile.model_validate_json(profile))
            loaded_keys.append(scratch.load_key(entry, stack, shared))
            loaded_keys[-1].warm_up(effort)
    return loaded_keys
