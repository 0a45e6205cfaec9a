"""Each feature through each interface that users call, beside its floor. For Linux, on two cores.

python tests/benchmarks/doors.py FOLDER [SECTION]...

SEALMARK_PICTURES names the real pictures; without it, photographs are enlarged in their place. The
peer needs `pip install --no-deps invisible-watermark opencv-python-headless PyWavelets`.
"""

import compileall
import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from corpus import PROMPTS, Corpus, photographs, seconds, table
from PIL import Image
from records import fill
from threadpoolctl import threadpool_limits
from urllib3 import encode_multipart_formdata

import sealmark
from sealmark.core.discovery import load_plugins
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.store import Store

FOLDER = Path(sys.argv[1]).absolute()
COMMAND = str(Path(sys.executable).with_name("sealmark"))
CORES = sorted(os.sched_getaffinity(0))[:2]
LIGHT = str(Path(__file__).parents[1] / "support/without_extras")
PEAK = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""
MINI = Corpus(FOLDER / "mini")


def run(home, *arguments, cores=2, program=COMMAND, measured=False, **variables):
    """If `measured`, gives the process's peak memory in megabytes."""
    command = ["taskset", "-c", ",".join(map(str, CORES[:cores])), program, *map(str, arguments)]
    variables = os.environ | {"SEALMARK_HOME": str(home)} | variables
    # A process's peak starts from its parent's size, so it is given a small parent.
    parent = [sys.executable, "-c", PEAK] * measured
    done = subprocess.run([*parent, *command], env=variables, capture_output=True)
    assert done.returncode <= 1, done.stderr
    return int(done.stdout.split()[-1]) / 1024 if measured else None


@contextmanager
def on_one_core():
    os.sched_setaffinity(0, CORES[:1])
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, CORES)


@cache
def home_of(model, keys=1):
    if not (path := FOLDER / f"{model}-{keys}").exists():
        run(path, "init", "--model", model)
        store = Store(path, load_plugins())
        stack = store.open().keys.load_all()[0].stack
        for _ in range(keys - 1):
            store.rotate(stack)
    return path


@cache
def originals():
    real = sorted(Path(os.environ.get("SEALMARK_PICTURES", "none")).glob("*.webp"))
    square = [image for image in map(Image.open, real) if image.size == (1024, 1024)]
    return [image.convert("RGB") for image in square or photographs()]


@cache
def jpegs(count, size=(1024, 1024), sources=originals, quality=90):
    """A folder of that many files."""
    folder = FOLDER / f"{sources.__name__}-{count}-{size[0]}-{quality}"
    if not folder.exists():
        folder.mkdir()
        for number, image in enumerate(islice(cycle(sources()), count)):
            image.resize(size).save(folder / f"{number}.jpg", quality=quality)
    return folder


def sealed():
    return [Image.open(line["path"]) for line in MINI.sealed(44) if "path" in line]


def unsealed():
    return [Image.open(line["path"]) for line in MINI.unmarked(44)]


def files(folder):
    return sorted(folder.iterdir())


def decode(paths):
    return [Image.open(path).load() and None for path in paths]


def by_api(home, paths, effort="quick", threads=None):
    results = list(home.verify_many(paths, effort=effort, threads=threads))
    assert all(hasattr(result, "verdict") for result in results)


@contextmanager
def service(home, effort):
    """Gives a function that has 16 clients send a folder's files."""
    command = [COMMAND, "serve", "--port", "0", "--public", "--rate", "9999999", "--effort", effort]
    variables = os.environ | {"SEALMARK_HOME": str(home)}
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        port = int(server.stdout.readline().split(b":")[-1].strip(b"/\n"))

        def client(paths):
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
                while path := next(paths, None):
                    body, kind = encode_multipart_formdata({"image": ("a", path.read_bytes())})
                    link.request("POST", "/v1/verify", body, {"Content-Type": kind})
                    assert json.load(link.getresponse())["verdict"]

        def send(folder):
            with ThreadPoolExecutor(16) as clients:
                list(clients.map(client, [iter(files(folder))] * 16))

        try:
            yield send
        finally:
            server.terminate()


def peer(paths):
    import cv2
    from imwatermark import WatermarkDecoder

    decoder = WatermarkDecoder("bits", 48)
    with on_one_core():
        for path in paths:
            decoder.decode(cv2.imread(str(path)), "dwtDct")


def ms(value):
    return f"{1000 * value:,.{0 if value >= 0.01 else 1}f} ms"


def folder():
    """Unmarked JPEGs of a megapixel, at `quick`. A command's time includes its start."""
    count, path = 400, home_of("flux")
    many, home = jpegs(count), sealmark.load(path)
    verify = partial(run, path, "verify", many, "--effort", "quick", "--json")
    if not (logged := FOLDER / "logged").exists():
        AuditLog.enable(shutil.copytree(path, logged)).close()
    with service(path, "quick") as send, service(logged, "quick") as send_logged:
        works = {
            "Floor: decoding, one core": partial(decode, files(many)),
            "`dwtDct`, one core": partial(peer, files(many)),
            "`verify`, one core": partial(verify, cores=1),
            "`verify`, two cores": verify,
            "`verify_many`, one core": on_one_core()(partial(by_api, home, files(many))),
            "`verify_many`, two cores": partial(by_api, home, files(many)),
            "The service, sharing two cores with its clients": partial(send, many),
            "The same, with the log on": partial(send_logged, many),
            "`verify --ray`, two cores, with the cluster's start": partial(verify, "--ray"),
            **{
                f"`verify`, one core, {name} key": partial(
                    run, home_of(name), "verify", many, "--effort", "quick", cores=1
                )
                for name in ("sdxl", "sd15", "qwen")
            },
        }
        if not find_spec("imwatermark"):
            del works["`dwtDct`, one core"]
        rates = {
            name: count / time for name, time in zip(works, seconds(*works.values()), strict=True)
        }
    base = rates.get("`dwtDct`, one core")
    rows = [[n, f"{r:.1f}", f"{r / base:.2f}" if base else "no peer"] for n, r in rates.items()]
    table(["Door", "Pictures a second", "Over `dwtDct`"], rows)


def cold():
    """One unmarked megapixel at `quick`, with the extras hidden."""
    (file,), path = files(jpegs(1)), home_of("flux")
    by_api(home := sealmark.load(path), [file])
    verify = partial(run, path, "verify", file, PYTHONPATH=LIGHT)
    imports = partial(
        run,
        path,
        "-c",
        "import numpy, scipy.fft, PIL.Image",
        program=sys.executable,
        PYTHONPATH=LIGHT,
    )
    rows = []
    for effort in ("quick", "normal"):
        works = imports, partial(by_api, home, [file], effort), partial(verify, "--effort", effort)
        floor, check, ours = seconds(*works, repeats=15)
        rows.append(
            [f"`{effort}`", ms(floor), ms(check), ms(ours), f"{(ours - check) / floor:.2f}"]
        )
    table(
        [
            "Effort",
            "Importing NumPy, SciPy's FFT and Pillow",
            "The check",
            "The command",
            "The rest, over the imports",
        ],
        rows,
    )


def sizes():
    """Unmarked, for a `flux` key, on one core."""
    home, rows = sealmark.load(home_of("flux")), []
    for size in ((128, 128), (512, 512), (1024, 1024), (3000, 2000), (6000, 4000)):
        paths = files(jpegs(4, size))
        checks = [partial(by_api, home, paths, effort, 1) for effort in ("quick", "normal")]
        with on_one_core():
            floor, *ours = np.divide(seconds(partial(decode, paths), *checks), len(paths))
        rows.append(["x".join(map(str, size)), *map(ms, (floor, *ours)), f"{ours[0] / floor:.1f}"])
    table(["Pixels", "Floor: decoding", "`quick`", "`normal`", "`quick` over the floor"], rows)


def keys():
    """Unmarked megapixels, for `flux` keys, on one core."""
    rows, paths = [], [home_of("flux", count) for count in (1, 100)]
    homes = list(map(sealmark.load, paths))
    for name, effort, count in (("`verify_many`", "quick", 24), ("`verify_many`", "normal", 2)):
        works = [partial(by_api, home, files(jpegs(count)), effort, 1) for home in homes]
        with on_one_core():
            rows.append([f"{name}, `{effort}`", *np.divide(seconds(*works), count)])
    for count in (1, 24):
        works = [
            partial(run, p, "verify", jpegs(count), "--effort", "quick", cores=1) for p in paths
        ]
        rows.append(
            [f"`verify` of {count}, `quick`, with its start", *np.divide(seconds(*works), count)]
        )
    table(
        ["A picture", "One key", "100 keys", "Ratio"],
        [[n, ms(a), ms(b), f"{b / a:.1f}"] for n, a, b in rows],
    )


def marked():
    """`mini`'s pictures of 128 pixels, at `normal`, on two cores. The floor is the embedder."""
    home, count, rows = MINI.home, 176, []
    kinds = {
        "Marked": jpegs(count, (128, 128), sealed, 95),
        "Worn: three quarters of the size, JPEG 50": jpegs(count, (96, 96), sealed, 50),
        "Unmarked": jpegs(count, (128, 128), unsealed, 95),
    }
    embed = home.keys.load_active().stack.embed
    by_api(home, files(kinds["Marked"])[:8])
    with service(home.path, "normal") as send:
        for name, folder in kinds.items():
            images = [Image.open(path) for path in files(folder)]
            bare = lambda images=images: [embed(images[i : i + 8]) for i in range(0, count, 8)]  # noqa: E731
            verify = partial(run, home.path, "verify", folder)
            works = [partial(decode, files(folder)) if name == "Unmarked" else bare]
            works += [partial(by_api, home, files(folder), "normal"), partial(send, folder)]
            times = seconds(*works, verify, partial(verify, "--ray"), repeats=1)
            rows.append([name, *(ms(time / count) for time in times)])
    table(
        ["A picture", "Floor", "`verify_many`", "The service", "`verify`", "`verify --ray`"], rows
    )


def sealing():
    """`mini`, at 20 steps. The floor is the same call with no mark."""
    import torch
    from diffusers import StableDiffusionPipeline

    home, prompts, rows = MINI.home, PROMPTS[::3][:8], []
    source = home.keys.load_active().stack.generator.weights.source
    pipe = StableDiffusionPipeline.from_pretrained(source.arguments()[0], dtype=torch.float32)
    pipe.set_progress_bar_config(disable=True)
    if not (path := FOLDER / "mini-logged").exists():
        AuditLog.enable(shutil.copytree(home.path, path)).close()
    logged = sealmark.load(path)

    def call(pipeline):
        pipeline(prompts, num_inference_steps=20, guidance_scale=5, generator=torch.manual_seed(8))

    def generate(own, **options):
        list(own.generate_many(prompts, seed=8000, **options))

    command = partial(run, home.path, "generate", prompts[0], "--seed", 8000, "-o", FOLDER / "made")
    plain = partial(generate, home, watermark=False)
    for name, count, floor, ours in (
        ("`generate_many`", 8, plain, partial(generate, home)),
        ("The same, with the log on", 8, plain, partial(generate, logged)),
        ("`wrap`", 8, partial(call, pipe), partial(call, home.wrap(pipe))),
        (
            "`generate`, one picture from a cold start",
            1,
            partial(command, "--no-watermark"),
            command,
        ),
    ):
        bare, sealed_ = np.divide(seconds(floor, ours), count)
        rows.append([name, ms(bare), ms(sealed_), f"{sealed_ / bare:.2f}"])
    table(["A picture", "Floor", "Sealed", "Ratio"], rows)


def log():
    """Unmarked megapixels at `quick`, with a SQLite log, on one core. The floor has no log."""
    paths, many, rows = [home_of("flux")], jpegs(24), []
    for size in (1_000, 1_000_000):
        if not (path := FOLDER / f"log-{size}").exists():
            with closing(AuditLog.enable(shutil.copytree(paths[0], path))) as opened:
                fill(opened, size)
        paths.append(path)
    with on_one_core():
        times = seconds(*(partial(by_api, sealmark.load(p), files(many)) for p in paths), repeats=5)
    rows.append(["`verify_many`, a picture", *(ms(time / 24) for time in times)])
    times = seconds(*(partial(run, p, "verify", jpegs(1), "--effort", "quick") for p in paths))
    rows.append(["`verify`, one picture from a cold start", *map(ms, times)])
    for name, *command in (
        ("`audit verify`", "audit", "verify"),
        ("`backup`", "backup", FOLDER / "backup"),
    ):
        cells = []
        for path in paths[1:]:
            (FOLDER / "backup").unlink(missing_ok=True)
            start = time.perf_counter()
            peak = run(path, *command, measured=True, SEALMARK_EXPORT_PASSPHRASE="a benchmark")
            cells.append(f"{time.perf_counter() - start:.1f} s, {peak:.0f} MB")
        rows.append([name, "", *cells])
    table(["", "Floor", "A thousand entries", "A million"], rows)


def memory():
    """`verify` of unmarked megapixels at `quick`, on two cores."""
    peaks = []
    for count in (100, 10_000):
        (folder := FOLDER / f"{count}-links").mkdir(exist_ok=True)
        for number, path in zip(range(count), cycle(files(jpegs(24)))):
            if not (link := folder / f"{number}.jpg").exists():
                link.hardlink_to(path)
        peak = run(home_of("flux"), "verify", folder, "--effort", "quick", measured=True)
        peaks.append(f"{peak:.0f} MB")
    table(["Files", "100", "10,000"], [["Peak memory", *peaks]])


SECTIONS = {f.__name__: f for f in (folder, cold, sizes, keys, marked, sealing, log, memory)}

if __name__ == "__main__":
    MINI.folder.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_STATE_HOME"] = str(FOLDER / "state")
    for package in ("core", "plugins", "registry"):  # as pip does when it installs
        compileall.compile_dir(Path(sealmark.__file__).with_name(package), quiet=1)
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n## {section}\n\n{SECTIONS[section].__doc__}\n", flush=True)
        SECTIONS[section]()
