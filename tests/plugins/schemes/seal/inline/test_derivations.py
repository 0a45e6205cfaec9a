"""The keyed noise of `seal-inline`, and how it is spread over a sampler's steps."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from sealmark.core.errors import RequestError, SelfCheckError
from sealmark.core.keys import Key, seed_noise
from sealmark.core.roles import Caveats
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.schemes.seal.inline import layers
from sealmark.plugins.schemes.seal.inline.fields import Field
from sealmark.plugins.schemes.seal.inline.sampler import LayerSampler

SHAPE = (4, 40, 48)
keys = st.binary(min_size=32, max_size=32).map(Key)
words = st.integers(0, 65535)
few = settings(max_examples=15)


def assert_standard_normal(values):
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-5


def assert_independent(*arrays):
    flat = np.reshape(arrays, (len(arrays), -1))
    for values in (flat, flat**2):
        assert abs(np.corrcoef(values) - np.eye(len(arrays))).max() < 5.5 / np.sqrt(flat.shape[1])


@few
@given(keys, words)
def test_a_layer_is_standard_normal_and_white(key, word):
    layer = Field.draw(key, SHAPE).layer(word)
    assert_standard_normal(layer)
    assert_independent(
        layer,
        *(np.roll(layer, by, axis) for axis in range(3) for by in (1, 2)),
        np.roll(layer, 32, 2),
    )


@few
@given(keys, words)
def test_layers_are_independent_across_keys_and_places_in_the_nonce(key, word):
    chains = [(key, ()), (key, (1,)), (key, (2,)), (key, (1, 1)), (key.derive("other"), ())]
    assert_independent(*(layers.beacon_field(*chain, SHAPE).layer(word) for chain in chains))


@few
@given(keys, words)
def test_one_fft_scores_every_word_and_no_other_resembles_the_right_one(key, word):
    field = Field.draw(key, SHAPE)
    scores, other = field.scores(field.layer(word)), (word + 77) % 65536
    assert scores[other] == pytest.approx(np.vdot(field.layer(word), field.layer(other)), abs=0.1)
    assert scores.argmax() == word
    assert abs(np.delete(scores, word)).max() < 0.1 * scores[word]


@few
@given(keys, st.integers(-40, 70), st.integers(-40, 70), st.integers(1, 50), st.integers(1, 50))
def test_a_position_has_one_value_whatever_the_size(key, top, left, rows, columns):
    whole = Field.draw(key, (3, 160, 160), (-40, -40)).layer(5)
    part = Field.draw(key, (3, rows, columns), (top, left)).layer(5)
    assert np.array_equal(part, whole[:, top + 40 :, left + 40 :][:, :rows, :columns])


@few
@given(keys, st.booleans(), st.booleans())
def test_the_early_part_of_a_small_picture_is_a_corner_of_a_large_ones(key, partial, rough):
    sampler, caveats = LayerSampler(SimHash()), Caveats(partial, rough)
    small, large = (sampler.mark(key, shape, bytes(32), caveats) for shape in (SHAPE, (4, 70, 90)))
    assert np.allclose(small.early(), large.early()[:, :40, :48], atol=1e-6)
    assert (small.caveats, small.seal_id) == (caveats, large.seal_id)
    assert_standard_normal(large.early())


@given(st.integers(1, 512), st.integers(1, 512))
def test_the_pilot_spells_any_size(rows, columns):
    assert layers.coded_size(*layers.size_code(rows, columns)) == (rows, columns)


def test_the_published_vectors():
    vectors = json.loads((Path(__file__).parents[4] / "golden/inline-vectors.json").read_text())
    mark = LayerSampler(SimHash()).mark(Key(bytes(range(32))), (4, 32, 32), bytes(32), Caveats())

    def meaning(context, patches):
        return np.arange(patches) % 2

    meaning.layout = lambda context, rows, columns, patches: meaning(
        context, rows * columns * patches
    )
    assert (mark.seal_id, list(mark.nonce)) == (vectors["seal_id"], vectors["nonce"])
    for name, part in (("early", mark.early()), ("late", mark.late(meaning))):
        assert part.ravel()[::256].tolist() == pytest.approx(vectors[name], abs=1e-4)


SIGMAS = np.append(np.geomspace(10, 0.1, 14), 0)
ANCESTRAL = SIGMAS[1:] * np.sqrt(1 - (SIGMAS[1:] / SIGMAS[:-1]) ** 2)


def blank(latents):
    return [Image.new("RGB", (128, 128))] * len(latents)


def test_an_ancestral_samplers_noises_stay_independent_and_add_up_to_the_mark(home):
    marking, drawn = home.start_marking(SIGMAS, blank, fresh=ANCESTRAL), []
    for step in range(len(ANCESTRAL)):
        marking.observe(step, *seed_noise(step, 1, 2, 1, *SHAPE))
        drawn.append(marking.noise(seed_noise(step, 2, 1, *SHAPE)))
        assert marking.change(drawn[-1]) == 0
        assert_standard_normal(drawn[-1])
    assert_independent(*drawn)
    plan = marking.plan
    assert np.array_equal(drawn[plan.first - 1], seed_noise(plan.first - 1, 2, 1, *SHAPE))
    weights = np.array(
        [[part.get(step, 0) for step in range(len(drawn))] for part in (plan.early, plan.late)]
    )
    early, late = np.linalg.norm(weights, axis=1)
    total, mark = np.tensordot(np.hypot(*weights), drawn, 1)[0], marking._marks[0]
    rest = (total - early * mark.early()) / late
    assert_standard_normal(rest)
    assert_independent(rest, mark.early())
    assert np.mean(rest * mark.pilot(*SHAPE[1:])) == pytest.approx(
        layers.PILOT_SHARE**0.5, abs=0.05
    )


def test_a_loop_in_half_precision_stays_so(home):
    marking, half = home.start_marking([2, 1, 0.5, 0], blank), torch.ones(1, *SHAPE).half()
    marking.observe(0, half, half)
    assert marking.change(half).dtype == torch.float16


def test_a_loop_that_drops_the_changes_gets_no_image(home, plain):
    marking = home.start_marking(SIGMAS, blank)
    for step in range(len(ANCESTRAL)):
        marking.observe(step, *seed_noise(step, 1, 2, 1, 4, 32, 32))
    with pytest.raises(SelfCheckError, match="adds every `change`"):
        marking.finish(plain[:1])


@pytest.mark.parametrize(
    ("sigmas", "options", "message"),
    [
        ([0, 1, 2], {}, "must fall"),
        ([3, 1, 0], {"flow": True}, "from at most 1"),
        ([3, 1, 0], {"fresh": [1]}, "one for each step"),
        ([14, 0], {}, "no step leaves any noise"),
    ],
)
def test_a_bad_schedule_is_explained(home, sigmas, options, message):
    with pytest.raises(RequestError, match=message):
        home.start_marking(sigmas, blank, **options)
