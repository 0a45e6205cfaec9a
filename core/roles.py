"""The roles that plugins fill. Arrays are NumPy float32, channels first.

A factory gets its profile table as keyword arguments. By naming a parameter `generator`, `hasher`,
`sampler`, `calibration`, `device` or `dtype`, it gets that part of the stack too, and may refuse it
by raising `ProfileError`. Factories must be cheap: load weights on first use.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from PIL.Image import Image

from sealmark.core.arrays import Floats, Integers, Mask, Shape
from sealmark.core.geometry.pose import Box, Pose
from sealmark.core.io.sizes import Size
from sealmark.core.keys import Key
from sealmark.core.verdict import Effort, Finding, Findings, Verdict


class Meaning(Protocol):
    def __call__(self, context: bytes, patches: int) -> Integers:
        """One symbol a patch: the image's embedding, hashed under a key derived from `context`."""

    @property
    def dimension(self) -> int:
        """The length of that embedding."""

    def layout(self, context: bytes, rows: int, columns: int, patches: int) -> Integers:
        """Symbols (rows, columns, patches): each tile of the image, embedded by the profile's
        `layout` and hashed likewise.
        """


@runtime_checkable
class Generator(Protocol):
    """Makes images from initial noise. It may also have a `batch_size` that suits its device."""

    prompted: bool
    sizes: Sequence[Size]
    """The sizes that it seals at; the first is the default."""

    def noise_shape(self, size: Size) -> Shape:
        """Raises `RequestError` for a size that the model can't make."""

    def generate(self, prompts: Sequence[str], noise: Floats) -> list[Image]:
        """One RGB image for each prompt and each row of unit noise (count, *shape)."""


@runtime_checkable
class Drafter(Protocol):
    """A generator with a cheaper way to an image that only the embedder will see."""

    def draft(self, prompts: Sequence[str], noise: Floats) -> list[Image]: ...


@dataclass(frozen=True)
class Adjustments:
    """For one run, in place of the profile's settings."""

    steps: int | None = None
    guidance: float | None = None
    negative_prompt: str | None = None


@runtime_checkable
class Adjustable(Protocol):
    def adjusted(self, adjustments: Adjustments) -> Generator:
        """A generator on the same weights. Raises `RequestError` for what the model can't do."""


@runtime_checkable
class Denoiser(Protocol):
    """A generator that can be run backwards."""

    def encode(self, images: Sequence[Image]) -> Floats:
        """The clean latents (count, *shape) of images of one declared size."""

    def signal_levels(self) -> Floats:
        """The share of variance that is signal, alpha-bar, at each training timestep."""

    def denoise(self, latents: Floats, timestep: int) -> tuple[Floats, Floats]:
        """The predicted clean latents and noise, with the empty prompt and no guidance."""


@runtime_checkable
class Autoencoder(Protocol):
    """A `Denoiser` that lets attacks work on its latents."""

    def decode(self, latents: Floats) -> list[Image]:
        """The inverse of `encode`."""

    def latent_gradient(self, pixels: Floats, target: Floats) -> Floats:
        """For pixels (count, 3, height, width) in [-1, 1], the gradient of the squared distance
        of their latents from `target`.
        """


@runtime_checkable
class Embedder(Protocol):
    """Says what images mean."""

    def embed(self, images: Sequence[Image]) -> Floats:
        """Unit rows (count, dimension)."""


@runtime_checkable
class TileEmbedder(Protocol):
    """An embedder for `layout` that sees each tile in its surroundings. Others get it cut out."""

    def embed_tiles(self, image: Image, rows: int, columns: int) -> Floats:
        """Unit vectors (rows, columns, dimension)."""


@runtime_checkable
class Hasher(Protocol):
    """A locality-sensitive hash."""

    alphabet: int

    def hash(self, key: Key, vector: Floats, patches: int) -> Integers:
        """Symbols (patches,) in `range(alphabet)`, each drawn from the key anew."""


@runtime_checkable
class HasCollisionLaw(Protocol):
    """A hasher that states its law. The built-in detectors simulate that of any other."""

    def collision(self, degrees: float) -> float:
        """The chance that vectors this far apart share a symbol. It falls as the angle grows."""


@dataclass(frozen=True)
class Sample:
    noise: Floats
    seal_id: str | None = None


@runtime_checkable
class Sampler(Protocol):
    """Hides the mark in the initial noise. `token` is 256 bits that name this attempt."""

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> Floats | None:
        """The noise of the draft that `meaning` will embed; None if meaning is not used."""

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        """The marked noise, of the same shape as `seed_noise`."""


@dataclass(frozen=True)
class Timing:
    """When a mark goes in. A noise level is the noise's strength over the signal's."""

    start: float
    """Above this level the caller's own noise is left alone, and sets the composition."""
    preview: float
    """The level at which the model's prediction is taken to show the final picture."""
    detail: float
    """The variance of the latents' fine detail. It says how much of each step's noise lasts."""


class Caveats(NamedTuple):
    """What a mark says about its own making, so that no verifier holds that against it."""

    partial: bool = False
    """Only part of the picture is generated, as in inpainting."""
    rough: bool = False
    """The picture may stray from its preview, or have soft areas that hold no mark."""


class Mark(Protocol):
    """One image's mark, as two independent arrays of unit noise."""

    @property
    def seal_id(self) -> str: ...

    def early(self) -> Floats:
        """The part that goes in before anyone knows what the picture will show."""

    def late(self, meaning: Meaning) -> Floats:
        """The part that goes in after the preview, which `meaning` describes."""


@runtime_checkable
class InlineSampler(Protocol):
    """A sampler whose mark goes in between the steps of generating, at any size."""

    timing: Timing

    def mark(self, key: Key, shape: Shape, token: bytes, caveats: Caveats) -> Mark: ...


@runtime_checkable
class Inverter(Protocol):
    """Estimates the initial noise of images, in stages: later ones run only on doubt."""

    stages: int

    def encode(self, images: Sequence[Image]) -> Floats:
        """The work that all stages share: an array (count, *shape), laid out as the noise is."""

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        """Noise estimates (count, *shape), for `stage` in `range(stages)`."""


@runtime_checkable
class PixelReader(Protocol):
    """An inverter that needs none of the generator's weights, and whose estimates are white:
    weighted as they should be, so that no filter would improve them.
    """

    pixels_a_cell: int
    """It sees no more detail than this along each side, so poses are screened at that size."""

    def read(self, image: Image, rows: int, columns: int) -> Floats:
        """The estimate (channels, rows, columns) for an image of any size."""


@dataclass(frozen=True)
class View:
    """An image as a detector sees it. Nothing in it depends on the key."""

    estimate: Floats
    image: Image
    """Aligned with the estimate."""
    valid: Mask
    """(height, width) of the estimate: the cells that the image really covers."""
    encoded: Floats | None = None
    """What the inverter made the estimate from."""
    memo: dict[object, Any] = field(default_factory=dict, compare=False)
    """Every key's detector gets the same view, and may keep work here that needs no key."""
    white: bool = False
    """Whether the estimate is a `PixelReader`'s, and needs no filtering."""
    embeddings: dict[str, Floats] = field(default_factory=dict, compare=False)
    """The core keeps the image's here, by embedder."""
    origins: Sequence[tuple[int, int]] = ((0, 0),)
    """For a `Locator`: each (row, column) of the sealed picture that the first cell may be."""


@dataclass(frozen=True)
class Detection:
    """A detector's answer to whether the mark is present."""

    found: bool
    score: float
    """Larger is stronger."""
    log10_p: float
    """Corrected for the detector's own search. The core corrects for the rest."""
    seal_id: str | None = None
    clues: Any = None
    """Whatever `judge` needs from `find`."""
    extent: Box | None = None
    """From a `Locator`: where the whole sealed picture lies, in cells of the view."""
    pattern: Floats | None = None
    """From a `Locator`: the noise that it knows to be there, for the core to align the image to."""
    rivals: Sequence["Detection"] = ()
    """Weaker marks of the same key, as in a sealed picture that was generated over."""
    likely_seal_id: str | None = None
    """The best reading, even where it is too unsure to be the `seal_id`."""


@dataclass(frozen=True)
class Judgement:
    """A detector's answer to whether a mark that is present belongs on this image."""

    content: Finding = Finding.UNSUPPORTED
    region: Finding = Finding.UNSUPPORTED
    angle: float | None = None
    narrow: bool = False
    """It passed, but too narrowly to release a new image on."""
    region_score: float | None = None
    """What `calibrate` fits the threshold `region` to. Larger is more suspect."""
    foreign: Mask | None = None
    """By cell, the region that lacks the mark, when that test fails."""
    absence: Floats | None = None
    """By cell, from 0 to 1: how far the mark is missing where it should be."""
    suspect: bool = False
    """The region test is undecided because it came near failing, not for want of evidence."""
    layout_angle: float | None = None
    untested: float = 0.0
    """The share of the picture that is too plain to show whether it has the mark."""
    notes: tuple[str, ...] = ()
    limited: bool = False
    """It was sealed in a way that allows no better, so another attempt would not help."""


@runtime_checkable
class Detector(Protocol):
    """Reads the mark of its sampler, whose key it is given."""

    best_verdict: Verdict
    needs_meaning: Literal["never", "to-judge", "to-find"]
    """When it calls `meaning`, so that the core can embed in batches, and no sooner."""

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        """Without the mark, `found` is true for at most a share `fpr` of keys, on any view."""

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        """Called only for a detection that was found."""


@runtime_checkable
class Steerable(Protocol):
    """A detector with a score cheap enough to search rotations and crops by."""

    def whiten(self, encoded: Floats, valid: Mask) -> Floats:
        """Filter encodings (count, *shape) without the key. Zero outside `valid` (count, h, w).

        A `PixelReader`'s are only masked and scaled to length 1, without this call.
        """

    def screen(self, key: Key, whitened: Floats, detection: Detection | None) -> Floats:
        """A z score (count,) for each: for that detection's mark, or else for any of the key's."""


class Lead(NamedTuple):
    """A pose to test, with the `View.origins` that go with it."""

    pose: Pose
    origins: Sequence[tuple[int, int]] = ((0, 0),)


@runtime_checkable
class Locator(Protocol):
    """A detector whose mark has no fixed size, and which can find where in an image it lies."""

    def locate(
        self, key: Key, image: Image, area: Box, reader: PixelReader, effort: Effort
    ) -> Lead | None:
        """The likeliest pose of a picture within `area`, which is in fractions of the image.

        It must use no keyed value that `find` uses, since the search pays only for its answer.
        """


@runtime_checkable
class ManyKeys(Protocol):
    """A `Locator` that can share its work among keys. Like `locate`, these must use no keyed value
    that `find` uses.
    """

    def likely_keys(self, keys: Sequence[Key], view: View) -> list[Key]:
        """Those whose mark may be in the view, at far less than the cost of a `find` for each."""

    def locate_any(
        self, keys: Sequence[Key], image: Image, area: Box, reader: PixelReader, effort: Effort
    ) -> Lead | None:
        """As `locate`, for whichever key has the best."""


@dataclass(frozen=True)
class Accusation:
    """Findings that would make an image `forged` or `tampered`."""

    findings: Findings
    image: Image
    """Aligned with the estimate."""
    cropped: bool
    """Whether it lacks more than its corners."""
    rejudge: Callable[[Sequence[Image]], Iterable[Judgement]]
    """Judges the same mark against what each of some other images means."""


@runtime_checkable
class Lenient(Protocol):
    """A detector that knows which honest changes make its own tests fail."""

    def restorations(self, image: Image) -> list[Image]:
        """What the image may have looked like before such a change."""

    def excuse(self, accusation: Accusation) -> tuple[Findings, str] | None:
        """Milder findings, and a sentence that says why; or None if the accusation stands."""


@runtime_checkable
class Describer(Protocol):
    """An embedder that can say what it saw, for reports."""

    def describe(self, images: Sequence[Image]) -> list[str]: ...


class Model(Protocol):
    def pin(self) -> str:
        """Its reference as "location@revision". Raises `ModelError` if it is out of reach."""

    def files(self) -> Mapping[str, Path]:
        """By relative name, the files that it has been loaded from."""

    def load_from(self, folder: Path) -> None:
        """From now on, read those files from a copy."""


@runtime_checkable
class HasModels(Protocol):
    """Any role that loads weights."""

    @property
    def models(self) -> Mapping[str, Model]:
        """By the name of the option that locates each."""


PROTOCOLS: Mapping[str, type] = {
    "generator": Generator,
    "embedder": Embedder,
    "hasher": Hasher,
    "sampler": Sampler,
    "inverter": Inverter,
    "detector": Detector,
}
