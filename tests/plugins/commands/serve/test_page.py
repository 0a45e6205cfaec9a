import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sealmark.registry.audit.receipts import check_receipt

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")

GIVE = """([kind, bytes]) => {
    const files = new DataTransfer();
    files.items.add(new File([new Uint8Array(bytes)], "<i>odd</i>.png"));
    document.body.dispatchEvent(kind === "drop"
        ? new DragEvent(kind, { dataTransfer: files, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: files, bubbles: true }));
}"""


@pytest.fixture
def page():
    """A phone's screen."""
    with sync_playwright() as playwright:
        options = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        expect.set_options(timeout=30_000)
        yield browser.new_page(viewport={"width": 360, "height": 740})
        browser.close()


def test_by_keyboard_on_a_phone(page, start, audited, tampered):
    service, asked, faults = start(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("filechooser", lambda _: None)  # interception takes a moment to start
    page.goto(service.url)
    Path("a long name " * 9 + ".png").write_bytes(tampered)
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files("a long name " * 9 + ".png")
    expect(page.get_by_text("It carries our mark, but part of it was changed.")).to_be_visible()
    expect(page.get_by_alt_text("foreign region outlined")).to_have_js_property("naturalWidth", 512)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    receipt = Path(download.value.path()).read_text()
    assert check_receipt(receipt, audited.log.public_key).entry["verdict"] == "tampered"
    assert all(url.startswith((service.url, "data:", "blob:")) for url in asked)
    assert not faults


def test_dropping_pasting_and_a_token(page, start, audited, sealed, tampered):
    page.goto(start(address="0.0.0.0").url)
    page.evaluate(GIVE, ["drop", list(sealed[0].png)])
    expect(page.get_by_label("Access token")).to_be_focused()
    page.keyboard.type(audited.tokens.add("desk", details=False) + "\n")
    expect(page.get_by_role("heading", level=2)).to_have_text("authentic <i>odd</i>.png")
    page.evaluate(GIVE, ["paste", list(tampered)])
    expect(page.get_by_text("The region is shown only to")).to_be_visible()
    page.evaluate(GIVE, ["paste", list(b"not an image")])
    expect(page.get_by_role("alert")).to_contain_text("No verdict: the file is not a PNG")
    expect(page.locator("#result")).to_be_hidden()
