import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sealmark.core.io.images import saved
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


def test_several_files_by_keyboard_on_a_phone(page, start, audited, sealed, tampered, plain, cli):
    cli("provider", "<b>Acme")
    service, asked, faults = start(public=True), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "422" in message.text or faults.append(message.text))
    page.on("filechooser", lambda _: None)  # interception takes a moment to start
    page.goto(service.url)
    files = {"a.png": sealed[0].png, "a long name " * 9 + ".png": tampered, "c.png": b"broken"}
    files["d.jpg"] = saved(plain[0], "JPEG")
    for name, data in files.items():
        Path(name).write_bytes(data)
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(list(files))
    headlines = [
        "Made by <b>Acme's AI model.",
        "Made by <b>Acme's AI model, and changed afterwards.",
        "This file could not be checked.",
        "No watermark of <b>Acme's AI model was found. This proves nothing about how it was made.",
    ]
    expect(page.get_by_role("heading", level=2)).to_have_text(headlines)
    expect(page.locator(".frame span")).to_be_visible()
    assert "authentic" not in page.inner_text("body").lower()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.dispatch_event(
        "body", "drop", {"dataTransfer": page.evaluate_handle("new DataTransfer()")}
    )
    expect(page.get_by_text("That was no file.")).to_be_visible()
    expect(page.get_by_role("heading", level=2)).to_have_text(headlines)

    page.get_by_text("Signed receipt").nth(1).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="the receipt").click()
    receipt = Path(download.value.path()).read_text()
    assert check_receipt(receipt, audited.log.public_key).entry["verdict"] == "tampered"
    assert all(url.startswith((service.url, "data:", "blob:")) for url in asked)
    assert not faults


def test_a_token_is_kept_across_reloads_and_can_be_changed(page, start, audited, sealed, tampered):
    page.goto(start(address="0.0.0.0").url)
    newest = page.locator("article").first
    page.evaluate(GIVE, ["drop", list(sealed[0].png)])
    expect(page.get_by_label("Access token")).to_be_focused()
    page.keyboard.type(audited.tokens.add("desk", details=False) + "\n")
    expect(newest.locator(".file")).to_have_text("Made by AI <i>odd</i>.png")
    page.reload()
    page.evaluate(GIVE, ["paste", list(tampered)])
    expect(newest.locator(".frame span")).to_be_visible()
    page.get_by_text("Change or forget the access token").click()
    page.keyboard.type(audited.tokens.add("lab", details=True) + "\n")
    page.evaluate(GIVE, ["paste", list(tampered)])
    expect(newest.get_by_text("The outline shows")).to_be_visible()
    expect(newest.locator(".frame span")).to_have_count(0)  # it has the exact map instead
    expect(page.locator("article")).to_have_count(2)


def test_the_reports_table_is_worst_first_and_can_be_filtered(page, cli, home, sealed, tampered):
    Path("a.png").write_bytes(sealed[0].png)
    Path("b.png").write_bytes(tampered)
    cli("verify", "a.png", "b.png", "missing.png", "--report", "report.html", home=home)
    page.goto(Path("report.html").absolute().as_uri())
    names = page.locator("td:first-child:visible")
    expect(names).to_have_text(["b.png", "missing.png", "a.png"])
    page.get_by_label("Made by AI, then changed").uncheck()
    expect(names).to_have_text(["missing.png", "a.png"])
    assert "authentic" not in page.inner_text("body").lower()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
