import io
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from copies import ORDINARY, REDUCED
from PIL import Image, ImageCms, ImageFile

from sealmark.core.errors import ImageError
from sealmark.core.io import images
from sealmark.core.io.folders import expand
from sealmark.core.io.images import read_image, saved

VECTORS = os.environ.get("SEALMARK_VECTORS")
outside = pytest.mark.skipif(not VECTORS, reason="SEALMARK_VECTORS names no folder of test data")


def pixels(source):
    return np.asarray(read_image(source).image, float)


@pytest.mark.parametrize("kind", ORDINARY)
def test_every_ordinary_encoding_gives_the_clean_verdict(home, sealed, kind):
    data = ORDINARY[kind](sealed[0].image)
    assert np.abs(pixels(data) - pixels(sealed[0].png)).mean() < 5
    decision = home.verify(data)
    assert (decision.verdict, decision.geometry) == ("authentic", None)


@pytest.mark.parametrize("kind", REDUCED)
def test_grey_and_palette_copies_are_found_and_not_accused(home, sealed, kind):
    for decision in home.verify_many(REDUCED[kind](one.image) for one in sealed):
        assert decision.verdict in ("authentic", "marked")


@pytest.mark.parametrize("kind", [*ORDINARY, *REDUCED])
def test_half_a_file_is_an_error(photos, kind):
    data = (ORDINARY | REDUCED)[kind](photos[0].resize((96, 64)))
    with pytest.raises(ImageError, match="damaged"):
        read_image(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("dtype", "white"), [("<u2", 65535), ("i4", 65535), ("f4", 1), ("f4", 255)]
)
def test_deep_grey_is_scaled_not_clipped(dtype, white):
    ramp = np.linspace(0, white, 256)[None].astype(dtype)
    assert np.abs(pixels(saved(Image.fromarray(ramp), "TIFF"))[0, :, 0] - range(256)).max() <= 1


def test_colours_hidden_by_transparency_stay_hidden():
    palette = Image.new("P", (4, 4))
    palette.putpalette([255, 0, 0])
    for data in (
        saved(Image.new("RGBA", (4, 4), (255, 0, 0, 0)), "PNG"),
        saved(Image.new("LA", (4, 4), (9, 0)), "PNG"),
        saved(palette, "GIF", transparency=0),
    ):
        assert (pixels(data) == 255).all()


def test_an_icc_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    red = Image.new("RGB", (4, 4), (255, 0, 0))
    assert pixels(saved(red, "PNG", icc_profile=swapped))[0, 0] == pytest.approx([0, 0, 255], abs=2)
    assert pixels(saved(red, "PNG", icc_profile=b"junk"))[0, 0].tolist() == [255, 0, 0]


def test_malformed_exif_is_ignored(photos):
    assert read_image(saved(photos[0], "PNG", exif=b"Exif\0\0junk")).size == photos[0].size


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">2I5B", width, height, 1, 0, 0, 0, 0)
    real = saved(Image.new("1", (1, 1)), "PNG")
    return real[:12] + header + struct.pack(">I", zlib.crc32(header)) + real[33:]


def test_the_pixel_limit_is_ours_and_comes_before_decoding():
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(ImageError, match="over 250 megapixels"):
        read_image(png_claiming(20_000, 12_501))
    with pytest.raises(ImageError, match="cut short"):  # Pillow alone would refuse this size
        read_image(png_claiming(20_000, 10_000))
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_huge_file_is_refused_unread():
    with Path("huge.png").open("wb") as file:
        file.truncate(images.MAX_BYTES + 1)
    with pytest.raises(ImageError, match="over 256 MB"):
        read_image("huge.png")


def test_a_large_image_keeps_its_true_size_and_the_callers_is_untouched():
    original = Image.open(io.BytesIO(saved(Image.new("RGB", (5000, 50)), "PNG")))
    picture = read_image(original)
    assert (picture.size, picture.image.width, original.width) == ((5000, 50), 2500, 5000)


def test_folders_are_walked_and_only_what_is_plainly_no_image_is_skipped():
    png = saved(Image.new("RGB", (2, 2)), "PNG")
    wanted = {"A.PNG": png, "cut.jpg": b"", "download": png, "sub dir/é 猫.txt": png}
    skipped = {"notes.txt": b"BMW", "._A.PNG": b"\0\5\26\7", ".DS_Store": b"\0", "a.svg": b"<"}
    Path("top/sub dir").mkdir(parents=True)
    Path("empty").mkdir()
    for name, content in (wanted | skipped).items():
        Path("top", name).write_bytes(content)
    Path("top/sub dir/loop").symlink_to("..")
    os.mkfifo("top/pipe.png")
    found = list(expand(["top", "empty", "top/notes.txt"]))
    assert found == [*(f"top/{name}" for name in wanted), "empty", "top/notes.txt"]
    with pytest.raises(ImageError, match="no image was found"):
        read_image("empty")


@outside
@pytest.mark.parametrize("orientation", range(9))
def test_public_exif_samples_come_out_upright(orientation):
    upright, other = (
        pixels(Path(VECTORS, f"images/exif/Landscape_{n}.jpg")) for n in (1, orientation)
    )
    assert other.shape == (1200, 1800, 3)
    assert np.abs(other - upright).mean() < 4


@outside
def test_pngsuite_reads_alike_at_every_depth_and_interlacing():
    folder = Path(VECTORS, "images/pngsuite")
    read = {path.stem: pixels(path) for path in folder.glob("*.png")}
    assert len(read) == 39
    for name, image in read.items():
        assert image.shape == (32, 32, 3)
        assert image.std() > 10
        if name.startswith("basi"):
            assert np.array_equal(image, read[name.replace("basi", "basn")])
        if name.startswith("tb"):  # their corners are transparent, whatever colour hides there
            assert image[0, 0].tolist() == [255, 255, 255], name


@pytest.mark.parametrize("size", [(1, 70_000), (70_000, 1)])
def test_a_long_thin_image_is_refused_before_it_is_decoded(size, monkeypatch):
    data = saved(Image.new("1", size), "PNG")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(ImageError, match="over 65,535 pixels on a side"):
        read_image(data)


def test_folders_of_any_depth():
    folders = [Path(*"d" * depth) for depth in range(1, 1101)]
    for folder in folders:
        folder.mkdir()
    (file := folders[-1] / "a.png").touch()
    try:
        assert list(expand(["d"])) == [str(file)]
    finally:  # pytest's own clean-up is recursive
        file.unlink()
        for folder in reversed(folders):
            folder.rmdir()
