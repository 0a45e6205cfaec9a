"""Sealing in a sampling loop of the caller's own."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from PIL.Image import Image

from sealmark.core.errors import RequestError
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.marking import Decode, Marking
from sealmark.core.sealing.plan import Level, Step
from sealmark.core.sealing.sealed import Origin, Sealed
from sealmark.core.sealing.self_check import all_released, with_retries


class LoopMarking(Marking):
    """What `home.start_marking` returns."""

    def __init__(
        self,
        key: LoadedKey,
        steps: Sequence[Step],
        decode: Decode,
        attempt: int,
        partial: bool,
        origin: Origin,
        release: Callable[[LoadedKey, Sequence[Sealed], Origin], list[Sealed]],
    ) -> None:
        super().__init__(key, steps, decode, attempt, partial, origin)
        self._release = release

    def finish(self, images: Sequence[Image]) -> list[Sealed]:
        """Check the finished images. Raises `SelfCheckError` unless all may be released."""
        if len(images) != len(self.seal_ids):
            raise RequestError(
                f"{len(self.seal_ids)} images were marked, not {len(images)}; observe every step"
            )
        made = [
            Sealed.of(image, None, None, self._attempt, self._key.key_id, seal_id)
            for image, seal_id in zip(images, self.seal_ids, strict=True)
        ]
        hint = "check that the loop adds every `change`, and passes its noise through `noise`"
        sealed = all_released(with_retries(self._key, len(made), lambda *_: made, 1, hint))
        return self._release(self._key, sealed, self._origin)


def steps_of(sigmas: Sequence[float], flow: bool, fresh: Sequence[float] | None) -> list[Step]:
    values = [float(sigma) for sigma in sigmas]
    highest = 1 if flow else math.inf
    if len(values) < 2 or not all(0 <= b <= a <= highest for a, b in pairwise(values)):
        start = " from at most 1" if flow else ""
        raise RequestError(f"sigmas must fall{start}, and number one more than the steps")
    added = [0.0] * (len(values) - 1) if fresh is None else [float(one) for one in fresh]
    if len(added) != len(values) - 1:
        raise RequestError(f"fresh has {len(added)} values; give one for each step")
    levels = [Level(1 - sigma if flow else 1, sigma) for sigma in values]
    return [Step(*pair, one) for pair, one in zip(pairwise(levels), added, strict=True)]
