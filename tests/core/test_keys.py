import hashlib
import hmac
import json
import pickle
import random
import struct
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from sealmark.core.keys import Key, encode_labels, seed_noise
from sealmark.core.profiles.loaded_key import LoadedKey

materials = st.binary(min_size=32, max_size=32)
labels = st.lists(st.text(max_size=6) | st.binary(max_size=6) | st.integers(), max_size=4)
VECTORS = json.loads((Path(__file__).parents[1] / "golden/vectors.json").read_text())


def unrelated(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5.5 / np.sqrt(a.size)


def decode_labels(data):
    decoded = []
    while data:
        end = 5 + int.from_bytes(data[1:5], "big")
        decoded.append({b"s": bytes.decode, b"b": bytes, b"i": int}[data[:1]](data[5:end]))
        data = data[end:]
    return decoded


@given(materials, labels)
def test_derivation_is_deterministic(material, path):
    one, two = Key(material).derive(*path), Key(material).derive(*path)
    assert one == two
    assert np.array_equal(one.gaussians(64), two.gaussians(64))
    assert np.array_equal(one.permutations(2, 9), two.permutations(2, 9))


@given(labels)
def test_labels_decode_so_no_two_lists_encode_alike(path):
    assert decode_labels(encode_labels(*path)) == path


@given(labels, st.floats() | st.booleans() | st.none() | st.fractions() | st.decimals() | labels)
def test_a_label_with_no_exact_encoding_is_refused(path, label):
    with pytest.raises(TypeError, match="text, bytes or an integer"):
        Key(bytes(32)).derive(*path, label)


def test_numpy_labels_and_a_shape_as_one_tuple():
    key = Key(bytes(32))
    assert key.derive(np.int64(7)) == key.derive(7)
    for label in (np.float32(0.25), np.True_):
        with pytest.raises(TypeError):
            key.derive(label)
    assert np.array_equal(key.gaussians((2, 3)), key.gaussians(2, 3))


def test_lookalike_labels_differ():
    lists = [("ab",), ("a", "b"), (b"ab",), ("ab", ""), (1, 2), (12,), ("12",), (), ("",), (b"",)]
    assert len({encode_labels(*path) for path in lists}) == len(lists)


@given(materials, labels, labels)
def test_labels_separate(material, one, two):
    assume(one != two)
    assert unrelated(*(Key(material).derive(*path).gaussians(4096) for path in (one, two)))


@given(materials, st.integers(0, 255), labels)
def test_one_flipped_bit_decorrelates_everything(material, bit, path):
    flipped = (int.from_bytes(material) ^ 1 << bit).to_bytes(32)
    one, two = Key(material).derive(*path), Key(flipped).derive(*path)
    assert one.id != two.id
    assert unrelated(one.gaussians(4096), two.gaussians(4096))
    assert unrelated(one.permutations(1, 4096), two.permutations(1, 4096))


@given(materials)
def test_roles_get_separate_keys_and_never_the_root(material):
    loaded_key = LoadedKey.of(Key(material), stack=None)
    keys = [Key(material), loaded_key.sampler_key, loaded_key.hasher_key]
    assert len(set(keys)) == 3
    assert unrelated(keys[1].gaussians(4096), keys[2].gaussians(4096))


@given(materials)
def test_marginals_are_gaussian(material):
    values = Key(material).gaussians(20_000)
    assert values.dtype == np.float32
    assert stats.kstest(values, "norm").pvalue > 1e-6
    assert unrelated(values[1:], values[:-1])


def test_permutations_are_uniform():
    _, counts = np.unique(Key(bytes(32)).permutations(24_000, 4), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


@given(materials)
def test_global_random_state_is_untouched(material):
    def state():
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = state()
    Key(material).derive("x").gaussians(8), Key.random().permutations(1, 8), seed_noise(1, 1, 8)
    assert state() == before


def test_a_key_does_not_show_or_pickle():
    key = Key(b"s" * 32)
    assert repr(key) == str(key) == "Key(<secret>)"
    with pytest.raises(TypeError, match="secret"):
        pickle.dumps(key)


def chacha_block(key):
    """RFC 8439 block 0 under the zero nonce."""
    start = [*struct.unpack("<12I", b"expand 32-byte k" + key), 0, 0, 0, 0]
    x = start.copy()
    columns = [(i, 4 + i, 8 + i, 12 + i) for i in range(4)]
    diagonals = [(i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4) for i in range(4)]
    for a, b, c, d in (columns + diagonals) * 10:
        for p, q, r, turn in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
            x[p] = (x[p] + x[q]) % 2**32
            x[r] = ((x[r] ^ x[p]) << turn | (x[r] ^ x[p]) >> 32 - turn) % 2**32
    return struct.pack("<16I", *((u + v) % 2**32 for u, v in zip(x, start, strict=True)))


def test_golden_vectors_hold_and_follow_from_the_documented_recipe():
    root, golden = bytes.fromhex(VECTORS["root"]), VECTORS["primitives"]
    key = Key(root).derive("example", 7, b"\x00\xff")
    assert Key(root).id == golden["key_id"]
    assert key.stream(16).hex() == golden["stream"]
    assert key.gaussians(4).tolist() == golden["gaussians"]
    assert key.permutations(1, 8)[0].tolist() == golden["permutation"]

    # The same values again, with the standard library alone.
    info = bytes.fromhex(golden["info"])
    assert info == b"s\0\0\0\x07example" + b"i\0\0\0\x017" + b"b\0\0\0\x02\x00\xff"
    derived = hmac.digest(hmac.digest(b"sealmark/v1", root, "sha256"), info + b"\1", hashlib.sha256)
    block = chacha_block(derived)
    assert derived.hex() == golden["derived"]
    assert block[:16].hex() == golden["stream"]
    normals = [NormalDist().inv_cdf((w + 0.5) / 2**32) for w in struct.unpack("<4I", block[:16])]
    assert list(struct.unpack("4f", struct.pack("4f", *normals))) == golden["gaussians"]
    assert sorted(range(8), key=struct.unpack("<8Q", block).__getitem__) == golden["permutation"]
