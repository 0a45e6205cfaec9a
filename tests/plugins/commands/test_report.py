from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from copies import ORDINARY
from PIL import Image

from sealmark.plugins.lib.forgery import paste


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def tampered(sealed, photos):
    return paste(sealed[0].image, photos[0], np.random.default_rng(0))


def test_the_page_is_self_contained_and_names_and_captions_stay_text(
    cli, home, sealed, plain, tampered, monkeypatch
):
    hostile = '<img src=x onerror="alert(1)">{{7*7}}'
    embedder = home.keys.load_active().stack.embedder
    monkeypatch.setattr(embedder, "describe", lambda images: ["<script>alert(2)</script>"])
    Path("in").mkdir()
    sealed[0].image.save(f"in/{hostile}.png")
    tampered[0].save("in/caf\udce9.png")
    plain[0].save("in/plain.png")
    Path("in/<b>.png").write_text("")
    assert cli("verify", "in", "--report", "out/report.html", home=home).status == 2
    page = Page("out/report.html")
    for text in (
        hostile,
        "<script>alert(2)</script>",
        "<b>.png",
        "and changed afterwards",
        "is empty",
    ):
        assert text in page.text
    assert page.text.count("This does not prove") == page.text.count("Searched for") == 3
    assert "script" not in dict(page.tags)
    sources = [attrs.get("src") or attrs.get("href") for _, attrs in page.tags]
    assert sum(source.startswith("data:image/") for source in filter(None, sources)) == 5
    assert all(source.startswith(("data:image/", "#")) for source in filter(None, sources))


def test_a_report_replaces_only_a_report(cli, home, sealed):
    Path("a.png").write_bytes(sealed[0].png)
    assert "is not a report" in cli("verify", "--report", "a.png", "a.png", home=home).err
    assert Path("a.png").read_bytes() == sealed[0].png
    for _ in range(2):
        assert cli("verify", "--report", "r.html", "a.png").status == 0


def test_masks_are_upright_and_never_overwrite(cli, home, sealed, tampered):
    image, truth = tampered
    for folder in ("a", "b"):
        Path(folder).mkdir()
    image.save("a/x.png")
    Path("b/x.jpg").write_bytes(ORDINARY["JPEG with an EXIF orientation"](image.resize((256, 256))))
    sealed[0].image.save("b/y.png")
    lines = cli("verify", "a", "b", "--masks", "masks", "--json", home=home).json
    assert [line.get("mask") for line in lines] == ["masks/x.png", "masks/x-2.png", None]
    for line, side in zip(lines, (128, 256), strict=False):
        with Image.open(line["mask"]) as mask:
            assert mask.size == (side, side)
            assert ((np.asarray(mask.resize((128, 128))) > 127) == truth).mean() > 0.92
