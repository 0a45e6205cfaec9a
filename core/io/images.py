"""Reading images as people have them, into upright sRGB."""

import hashlib
import io
import math
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

from sealmark.core.errors import ImageError, UnavailableError, first_line, lacking
from sealmark.core.overrides import SharedOverride

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535
"""Each row costs memory of its own, so a long, thin image takes far more than its pixels."""
MAX_BYTES = 256 * 2**20
WORKING_SIDE = 4096
"""No declared size is larger, so larger images are reduced at once and a batch stays small."""

_MAX_FRAMES = 16

FORMATS = ["PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"]
_FORMAT_NAMES = "PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP or GIF"
_HEIC_HEADER = re.compile(rb".{4}ftyp(he[iv][cmsx]|m[is]f1)", re.DOTALL)

with suppress(ModuleNotFoundError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    FORMATS.append("HEIF")

Source = str | os.PathLike[str] | bytes | Image.Image


@dataclass(frozen=True)
class Attachment:
    """What a plugin read in a file beside its pixels. It is reported, and decides nothing."""

    name: str
    sentence: str
    facts: Mapping[str, Any]
    """As JSON."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image = field(repr=False)
    """Upright RGB, at most `WORKING_SIDE` on a side."""
    size: tuple[int, int]
    """The upright size before any reduction."""
    sha256: str
    path: str | None = None
    attachments: tuple[Attachment, ...] = ()
    other_frames: bool = False
    """Whether the file has further frames or pages that may differ from this one."""


def source_path(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def read_image(
    source: Source,
    inspect: Callable[[bytes], Iterable[Attachment]] = lambda data: (),
    max_pixels: int = MAX_PIXELS,
) -> Picture:
    """Raises `ImageError` for anything that is not a whole image within the limits."""
    path = source_path(source)
    attachments: tuple[Attachment, ...] = ()
    if isinstance(source, Image.Image):
        with _decoding(max_pixels):
            image, other_frames = _to_srgb(source, max_pixels), _has_frames(source)
        digest = pixel_digest(image)
    else:
        data = read_file(Path(source)) if isinstance(source, str | os.PathLike) else source
        if not isinstance(data, bytes | bytearray | memoryview):
            raise ImageError(f"a {type(data).__name__} is no image; give a path, bytes or an Image")
        _require_length(len(data))
        with _decoding(max_pixels):
            opened = _open(io.BytesIO(data))
            image = _to_srgb(opened, max_pixels)
            other_frames = _has_frames(opened) and not _frames_repeat(opened, image, max_pixels)
        digest, attachments = hashlib.sha256(data).hexdigest(), tuple(inspect(bytes(data)))
    size = image.size
    if (factor := math.ceil(max(size) / WORKING_SIDE)) > 1:
        image = image.reduce(factor)
    return Picture(image, size, digest, path, attachments, other_frames)


def _has_frames(image: Image.Image) -> bool:
    """A camera's JPEG may hold a thumbnail or a depth map as well, which no viewer shows."""
    return image.format != "MPO" and getattr(image, "is_animated", False)


def _frames_repeat(opened: Image.Image, first: Image.Image, max_pixels: int) -> bool:
    """False too for frames that are damaged, or too many to compare."""
    most = min(_MAX_FRAMES, max_pixels // (first.width * first.height))
    with suppress(Exception):
        frames = enumerate(ImageSequence.Iterator(opened))
        return all(n < most and _to_srgb(frame, max_pixels) == first for n, frame in frames)
    return False


def digests(path: Path) -> list[str]:
    """What a decision about this file may carry as `sha256`: of its bytes, or of its pixels."""
    try:
        data = read_file(path)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from None
    found = [hashlib.sha256(data).hexdigest()]
    with suppress(ImageError), _decoding():
        found.append(pixel_digest(_to_srgb(_open(io.BytesIO(data)))))
    return found


def pixel_digest(image: Image.Image) -> str:
    digest = hashlib.sha256(b"RGB %dx%d\n" % image.size)
    digest.update(image.tobytes())
    return digest.hexdigest()


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    """The file that Pillow writes for a format and its options."""
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def turn_hue(image: Image.Image, degrees: float) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    turned = hue.point([(level + round(degrees * 256 / 360)) % 256 for level in range(256)])
    return Image.merge("HSV", (turned, *rest)).convert("RGB")


def has_image_header(path: Path) -> bool:
    with suppress(ImageError), _decoding():
        # One that is too large, or that needs an extra, gets its refusal when it is read.
        with suppress(Image.DecompressionBombError, UnavailableError), path.open("rb") as file:
            _open(file)
        return True
    return False


def _open(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if "HEIF" not in FORMATS and _HEIC_HEADER.match(file.read(12)):
            raise lacking("pillow-heif", "heic") from None
        raise


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if length := os.fstat(file.fileno()).st_size:
                _require_length(length)
            return file.read(MAX_BYTES + 1)  # a pipe states no length
    except IsADirectoryError:
        raise ImageError("no image was found in this folder; name an image file") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"the file can't be read ({reason}); check the path") from None


def _require_length(length: int) -> None:
    if not length:
        raise ImageError("the file is empty; get a whole copy")
    if length > MAX_BYTES:
        raise ImageError(f"the file is over {MAX_BYTES // 2**20} MB; verify a smaller copy")


@contextmanager
def _our_settings() -> Iterator[None]:
    """Pillow's pixel limit and its warnings are global. They are ours while any thread decodes."""
    # Pillow refuses at twice its limit, which also guards the frames inside a file.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2
    # `catch_warnings` would undo whatever another thread does meanwhile.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    ours = warnings.filters[0]
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
        with suppress(ValueError):
            cast(list[Any], warnings.filters).remove(ours)


_OUR_SETTINGS = SharedOverride(_our_settings)


@contextmanager
def _decoding(max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    """Turns Pillow's many kinds of error into one."""
    with _OUR_SETTINGS:
        try:
            yield
        except Image.DecompressionBombError:
            raise ImageError(
                f"the image is over {max_pixels // 10**6} megapixels; verify a smaller copy"
            ) from None
        except ImageError:
            raise
        except UnavailableError as error:
            raise ImageError(f"the image is HEIC, and {error}") from None
        except UnidentifiedImageError:
            raise ImageError(
                f"the file is not a {_FORMAT_NAMES} image, or is damaged; convert it to one"
            ) from None
        except Exception as error:  # decoders raise SyntaxError, RuntimeError and more
            raise ImageError(
                f"the image is damaged or cut short ({first_line(error)}); get a whole copy"
            ) from None


def _to_srgb(image: Image.Image, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """A new image: upright, 8-bit sRGB, over white, with no metadata."""
    if image.width * image.height > max_pixels:
        raise Image.DecompressionBombError
    if max(image.size) > MAX_SIDE:
        raise ImageError(f"the image is over {MAX_SIDE:,} pixels on a side; verify a part of it")
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    image.load()
    with suppress(Exception):  # viewers ignore malformed EXIF too
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # or it would only be copied
            image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    alpha = None
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    elif image.has_transparency_data:
        grey = image.mode in ("1", "L", "LA")
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        image = image.convert("L" if grey else "RGB")
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # a broken or mismatched profile
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            managed = ImageCms.profileToProfile(
                image,
                source,
                srgb,
                ImageCms.Intent.RELATIVE_COLORIMETRIC,
                outputMode="RGB",
                flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
            )
            image = managed or image
    flat = image.convert("RGB")
    if alpha:
        flat = Image.composite(flat, Image.new("RGB", image.size, "white"), alpha)
    flat.info = {}
    return flat


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey at 255, which leaves it white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    if image.mode.startswith("I;16"):
        white = 65535
    else:  # these modes state no range
        white = next((top for top in (1, 255, 65535) if peak < 1.5 * top), 2**31 - 1)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
