import base64
import hashlib
import io
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from PIL import Image

from sealmark.core.io.images import saved
from sealmark.plugins.commands.serve import connections, uploads
from sealmark.registry.audit import merkle
from sealmark.registry.audit.receipts import check_receipt

DETAILS = ("log10_p", "angle", "seal_id", "notes", "mask", "region")
PROXIED = {"X-Forwarded-For": "203.0.113.7"}
OPENING = (
    "POST /v1/verify HTTP/1.1\r\nHost: localhost\r\n"
    "Content-Type: multipart/form-data; boundary=b\r\n{}\r\n\r\n"
)
PART = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def entry(receipt, audited):
    return check_receipt(receipt, audited.log.public_key).entry


def sending(port, header, body=b""):
    link = socket.create_connection(("127.0.0.1", port), timeout=30)
    link.sendall(OPENING.format(header).encode() + body)
    return link


def status(link):
    with link:
        return int(link.recv(12)[9:])


def wait_for(get, metric):
    deadline = time.monotonic() + 30
    while metric not in get("/metrics").text:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_concurrent_requests_share_batches_and_each_gets_its_own_verdict(
    start, audited, sealed, plain
):
    service = start()
    files = [(one.png, one.seal_id) for one in sealed] + [(saved(plain[0], "PNG"), None)]
    with ThreadPoolExecutor(15) as clients:
        answers = clients.map(
            lambda n: service.post(files[n % 5][0], data={"case": f"c{n}"}).json(), range(15)
        )
    for number, answer in enumerate(answers):
        (data, seal_id), logged = files[number % 5], entry(answer["receipt"], audited)
        assert answer["verdict"] == ("authentic" if seal_id else "unmarked")
        assert [answer[name] for name in DETAILS] == [None] * len(DETAILS)  # it may be a proxy
        assert answer["sha256"] == hashlib.sha256(data).hexdigest()
        assert answer["sha256"] in logged.values()
        assert (logged["actor"], logged["case"]) == ("local", f"c{number}")
    assert audited.log.head().size == 1 + 15
    metrics = dict(line.rsplit(" ", 1) for line in service.get("/metrics").text.splitlines())
    assert float(metrics['sealmark_verdicts_total{verdict="authentic"}']) == 12
    assert float(metrics["sealmark_batch_size_count"]) < 15


def test_the_logs_checkpoints_are_consistent(start, audited, sealed):
    service, key, heads = start(), audited.log.public_key, []
    assert service.get("/v1/log/public-key").text == f"{key}\n"
    for one in sealed[:3]:
        service.post(one.png)
        heads.append(key.open(service.get("/v1/log/checkpoint").text, "it"))
    old, new = heads[1:]
    proof = service.get(f"/v1/log/consistency?old={old.size}").json()["proof"]
    assert merkle.proves_consistency(
        old.size, new.size, old.root, new.root, [*map(base64.b64decode, proof)]
    )
    assert [service.get(f"/v1/log/consistency?old={n}").status_code for n in (0, 99, "x")] == [
        422,
        404,
        422,
    ]


def test_details_need_a_token_that_allows_them(start, audited, tampered, cli):
    service = start()
    public = cli("tokens", "add", "Zoë's desk").out.strip()
    trusted = cli("tokens", "add", "lab", "--details").out.strip()
    assert public not in (audited.path / "tokens.json").read_text()
    hidden, shown = (
        service.post(tampered, PROXIED | bearer(t), params={"preview": True}).json()
        for t in (public, trusted)
    )
    assert hidden["verdict"] == shown["verdict"] == "tampered"
    assert [hidden[name] for name in DETAILS] == [None] * len(DETAILS)
    assert None not in [shown[name] for name in DETAILS]
    mask = Image.open(io.BytesIO(base64.b64decode(shown["mask"].partition(",")[2])))
    assert mask.size == (128, 128)
    assert entry(hidden["receipt"], audited)["actor"] == "Zoë's desk"
    assert "has a token" in cli("tokens", "add", "lab").err
    assert cli("tokens", "revoke", "lab").status == 0
    assert service.post(tampered, bearer(trusted)).status_code == 401
    assert service.get("/metrics", headers=bearer(public)).status_code == 403
    cli("tokens", "revoke", "Zoë's desk")
    assert service.post(tampered).status_code == 401  # it may have come through a tunnel
    assert "lab" not in cli("tokens", "list").out


@pytest.mark.parametrize(
    ("options", "headers", "expected"),
    [
        ({}, {"Origin": "http://localhost:{port}", "Host": "localhost:{port}"}, 200),
        ({}, {"Host": "rebound.example:{port}"}, 403),
        ({}, {"Host": "[::1"}, 403),
        ({}, {"Origin": "http://other.example"}, 403),
        ({}, {"Origin": "http://127.0.0.1:1"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Authorization": "Bearer wrong"}, 401),
        *(
            ({}, {name: "127.0.0.1"}, 401)
            for name in ("X-Forwarded-For", "Forwarded", "Via", "X-Real-IP")
        ),
        ({"address": "0.0.0.0"}, {}, 401),
        ({"proxies": ["127.0.0.1"]}, {}, 401),
        ({"names": ["marks.example"]}, {}, 401),
        ({"names": ["marks.example"]}, {"Host": "other.example"}, 403),
    ],
)
def test_who_may_ask(start, options, headers, expected):
    service = start(**options)
    headers = {name: value.format(port=service.port) for name, value in headers.items()}
    for path in ("/metrics", "/v1/log/checkpoint"):
        assert service.get(path, headers=headers).status_code == expected
    assert service.post(b"x", headers).status_code == (422 if expected == 200 else expected)
    assert service.get("/healthz").status_code == 200


def test_a_proxy_that_adds_no_header_but_speaks_http_1_0_is_remote(start):
    link = socket.create_connection(("127.0.0.1", start().port))
    link.sendall(b"GET /metrics HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
    assert status(link) == 401


def test_each_token_has_its_own_rate(start, audited):
    service = start(rate=2, names=["marks.example"])
    one, other = (bearer(audited.tokens.add(name, False)) for name in "ab")
    site = {"Host": "Marks.example", "Origin": "https://marks.example"}
    answers = [service.post(b"x", token | site) for token in (one, one, one, other)]
    assert [answer.status_code for answer in answers] == [422, 422, 429, 422]
    assert 0 < int(answers[2].headers["Retry-After"]) <= 60


def test_bad_huge_and_half_sent_uploads(start, sealed, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("on disk"))
    service, png = start(queue=1), sealed[0].png
    url = f"{service.url}/v1/verify"
    codes = [
        *(service.post(data).status_code for data in (b"", b"<svg/>", png[:999], bytes(2**21))),
        service.post(png, data={"case": "two\nlines"}).status_code,
        requests.post(url, files={"image": (None, service.url)}).status_code,
        requests.post(url, files=[("image", png)] * 2).status_code,
        requests.post(url, png).status_code,
        status(sending(service.port, "Content-Length: 9", b"nonsense!")),
        status(sending(service.port, "Content-Length: 51000000")),
    ]
    assert codes == [422] * 6 + [400, 415, 400, 413]

    link = sending(service.port, "Transfer-Encoding: chunked")
    for data in (PART, *[bytes(10**6)] * 51):  # and no end: the answer must come sooner
        link.sendall(b"%x\r\n%s\r\n" % (len(data), data))
    assert status(link) == 413

    half = sending(service.port, "Content-Length: 99999", PART + png[:500])
    wait_for(service.get, "sealmark_queued 1")
    full = service.post(png)
    assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
    half.close()
    wait_for(service.get, "sealmark_queued 0")
    with monkeypatch.context() as patch:
        patch.setattr(uploads, "IDLE_SECONDS", 0.1)
        assert status(sending(service.port, "Content-Length: 99999", PART)) == 408
    assert service.post(png).json()["verdict"] == "authentic"


def test_one_token_cannot_hold_the_service(start, audited, sealed, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.5)
    service, (one, other) = start(queue=2), (audited.tokens.add(name, True) for name in "ab")
    huge = service.post(saved(Image.new("1", (9000, 9000)), "PNG"), bearer(one))
    assert (huge.status_code, "over 64 megapixels" in huge.text) == (422, True)
    with sending(service.port, f"Content-Length: 999\r\nAuthorization: Bearer {one}", PART):
        wait_for(lambda path: service.get(path, headers=bearer(other)), "sealmark_queued 1")
        assert [service.post(sealed[0].png, bearer(t)).status_code for t in (one, other)] == [
            429,
            200,
        ]
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as link:
        link.sendall(b"POST /v1/verify HTTP/1.1\r\nHost: loc")
        assert link.recv(1) == b""


def test_no_verdict_leaves_while_the_log_is_down(start, audited, sealed):
    service, database = start(), audited.path / "audit/log.sqlite"
    database.rename("aside")
    for answer in (service.post(sealed[0].png), service.get("/v1/log/checkpoint")):
        assert answer.status_code == 503
        assert "sqlite" not in answer.text
    Path("aside").rename(database)
    assert service.post(sealed[0].png).json()["receipt"]


def test_schemathesis_finds_no_server_error(start, sealed):
    service = start()
    service.post(sealed[0].png)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    done = subprocess.run(
        [*command, "--checks", checks, "--seed", "1", "-n", "25"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert 'status="5' not in service.get("/metrics").text


def test_the_command_drains_on_sigterm_and_its_receipts_outlive_sigkill(audited, sealed, cli):
    def serve():
        command = [Path(sys.executable).with_name("sealmark"), "serve", "--port", "0"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ)
        return server, server.stdout.readline().split()[-1]

    def post(url):
        return requests.post(f"{url}v1/verify", files={"image": sealed[0].png}).json()["receipt"]

    server, url = serve()
    with server, ThreadPoolExecutor(6) as clients:
        assert url.startswith("http://127.0.0.1:")
        asked = [clients.submit(post, url) for _ in range(40)]
        asked[7].result()
        server.kill()
    receipts = [future.result() for future in asked if not future.exception()]

    server, url = serve()
    with server:
        try:
            body = PART + sealed[0].png + b"\r\n--b--\r\n"
            link = sending(int(url.split(":")[2][:-1]), f"Content-Length: {len(body)}", body[:99])
            wait_for(lambda path: requests.get(url + path[1:]), "sealmark_queued 1")
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            link.sendall(body[99:])
            assert (status(link), server.wait(30)) == (200, 0)
        finally:
            server.kill()
    server, url = serve()
    with server:
        server.terminate()  # at once, before it has begun to answer
        assert server.wait(30) == 0
    for receipt in receipts:
        proven = check_receipt(receipt, audited.log.public_key)
        assert audited.log.proven(proven.index).entry == proven.entry
    assert cli("audit", "verify").status == 0


def test_what_the_command_refuses(cli, audited):
    assert "run `sealmark tokens add" in cli("serve", "--host", "0.0.0.0").err
    assert "no bare host name" in cli("serve", "--name", "https://marks.example").err
    assert "is no origin" in cli("serve", "--allow-origin", "example.org").err
    assert "is no origin" in cli("serve", "--allow-origin", "*").err
    assert "is no address" in cli("serve", "--trust-proxy", "*").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "can't listen" in cli("serve", "--port", taken.getsockname()[1]).err
