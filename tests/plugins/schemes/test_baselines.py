import numpy as np
import pytest
from scipy import stats

from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.roles import View
from sealmark.plugins.lib.rings import Rings

SHAPE = (4, 32, 32)
KEY = Key(bytes(range(32)))


def stack_of(builder, scheme, *settings):
    return builder.assemble(compose(builder, "mini", scheme, settings=settings))


def find(stack, estimate, key=KEY, fpr=1e-6):
    return stack.detector.find(key, View(estimate, None, np.ones(SHAPE[1:], bool)), None, fpr)


def sample(stack, seed=0):
    return stack.sampler.sample(KEY, seed_noise(seed, 1, *SHAPE), bytes([seed]), None).noise


@pytest.mark.parametrize("scheme", ["tree-ring", "gaussian-shading", "wind"])
def test_a_round_trip_that_loads_no_embedder(make_home, plain, scheme):
    # A folder that is no captioner: loading it would fail.
    broken = "embedder.captioner=package:sealmark.plugins.mini/generator"
    home = make_home(scheme=scheme, settings=[broken])
    decision = home.verify(home.generate("a red dress on grass", seed=1).png)
    assert (decision.verdict, decision.ok, decision.findings.content) == (
        "marked",
        True,
        "unsupported",
    )
    assert home.verify(plain[0], effort="quick").verdict == "unmarked"


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("shape", [SHAPE, (3, 21, 40)])
def test_rings_are_rings_of_the_fourier_transform(shape, centred):
    rings, noise = Rings(-1, 1, 3, centred), seed_noise(0, 1, *shape)
    written = rings.write(noise, np.float32([1, -2, 3]))
    plane = np.fft.ifftshift(written[-1]) if centred else written[-1]
    assert np.fft.fft2(plane, norm="ortho")[1:4, 0] == pytest.approx([1, -2, 3], abs=1e-4)
    assert np.array_equal(written[:-1], noise[:-1])
    values, members = rings.read(written)
    assert values == pytest.approx(np.float32([1, -2, 3])[members], abs=1e-4)


@pytest.mark.parametrize("scheme", ["tree-ring", "gaussian-shading"])
def test_p_values_of_white_noise_are_honest_and_not_idle(builder, scheme):
    stack = stack_of(builder, scheme)
    p = 10 ** np.array([find(stack, seed_noise(i, 1, *SHAPE)).log10_p for i in range(1000)])
    assert 30 <= (p <= 0.1).sum() <= stats.binom.ppf(0.999, 1000, 0.1)


def test_gaussian_shading_is_standard_normal_and_carries_its_message(builder):
    ours, other = (
        stack_of(builder, "gaussian-shading", f"sampler.message={m}") for m in ("Zoë 7", 1234)
    )
    noise = sample(ours)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert find(ours, noise).score == 1
    differing = np.unpackbits(
        np.frombuffer("Zoë 7".encode(), np.uint8) ^ np.frombuffer(b"1234\0\0", np.uint8)
    )
    assert find(other, noise).score == 1 - differing.sum() / 256


def test_wind_finds_a_noise_whose_rings_are_lost_or_turned(builder):
    stack = stack_of(builder, "wind", "sampler.noises=300")
    noise = sample(stack)
    assert find(stack, stack.sampler.rings.write(noise, np.ones(11, np.float32))).found
    assert find(stack, np.rot90(noise, axes=(1, 2))).found
    assert abs(np.corrcoef(noise[0].ravel(), sample(stack, 1)[0].ravel())[0, 1]) < 0.15


@pytest.mark.parametrize(
    ("scheme", "setting", "message"),
    [
        ("tree-ring", "sampler.radius=16", "don't fit"),
        ("tree-ring", "sampler.channel=4", "no channel 4"),
        ("wind", "sampler.rings=13", "don't fit"),
        ("wind", "detector.name=tree-ring", "reads only"),
        ("gaussian-shading", f"sampler.message={'x' * 33}", "shorten"),
    ],
)
def test_what_cannot_work_is_refused(builder, scheme, setting, message):
    with pytest.raises(ProfileError, match=message):
        stack_of(builder, scheme, setting)
