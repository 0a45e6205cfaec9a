import base64
import hashlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealmark.registry.audit import merkle

VECTORS = os.environ.get("SEALMARK_VECTORS")
outside = pytest.mark.skipif(not VECTORS, reason="SEALMARK_VECTORS names no folder of test data")
pairs = st.integers(1, 130).flatmap(lambda size: st.tuples(st.integers(0, size - 1), st.just(size)))


def root_by_definition(entries):
    if len(entries) < 2:
        return hashlib.sha256(b"\0" + entries[0] if entries else b"").digest()
    split = max(2**k for k in range(20) if 2**k < len(entries))
    halves = root_by_definition(entries[:split]) + root_by_definition(entries[split:])
    return hashlib.sha256(b"\1" + halves).digest()


def grow(entries):
    frontier = merkle.Frontier()
    stored = [node for entry in entries for node in frontier.append(merkle.leaf_hash(entry))]
    return frontier.root(), lambda spans: merkle.hashes_of(spans, lambda _: stored)


def numbered(size):
    return [b"%d" % i for i in range(size)]


def spoiled(proof):
    yield [*proof, bytes(32)]
    for i, node in enumerate(proof):
        yield proof[:i] + proof[i + 1 :]
        yield [*proof[:i], bytes([node[0] ^ 1]) + node[1:], *proof[i + 1 :]]


@given(pairs)
def test_an_inclusion_proof_holds_and_no_variation_does(pair):
    index, size = pair
    root, hashes = grow(numbered(size))
    leaf, proof = merkle.leaf_hash(b"%d" % index), hashes(merkle.inclusion_spans(index, size))
    assert root == root_by_definition(numbered(size))
    assert len(proof) <= (size - 1).bit_length()
    assert merkle.proves_inclusion(leaf, index, size, proof, root)
    assert not merkle.proves_inclusion(leaf, index + 1, size, proof, root)
    assert not merkle.proves_inclusion(merkle.leaf_hash(b"x"), index, size, proof, root)
    assert not any(merkle.proves_inclusion(leaf, index, size, p, root) for p in spoiled(proof))


@given(pairs)
def test_a_consistency_proof_holds_and_no_variation_does(pair):
    old, size = pair[0] + 1, pair[1]
    root, hashes = grow(numbered(size))
    before, proof = root_by_definition(numbered(old)), hashes(merkle.consistency_spans(old, size))
    fork = root_by_definition([*numbered(old - 1), b"x"])
    assert merkle.proves_consistency(old, size, before, root, proof)
    assert not merkle.proves_consistency(old, size, fork, root, proof)
    assert not any(merkle.proves_consistency(old, size, before, root, p) for p in spoiled(proof))


@outside
def test_the_public_proof_vectors():
    cases, decode = json.loads(Path(VECTORS, "merkle_proofs.json").read_text()), base64.b64decode
    assert (len(cases["inclusion"]), len(cases["consistency"])) == (98, 98)
    for case in cases["inclusion"] + cases["consistency"]:
        proof = [decode(node) for node in case["proof"] or ()]
        if "leafIdx" in case:
            leaf, root = decode(case["leafHash"]), decode(case["root"])
            holds = merkle.proves_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)
        else:
            roots = decode(case["root1"]), decode(case["root2"])
            holds = merkle.proves_consistency(case["size1"], case["size2"], *roots, proof)
        assert holds != case["wantErr"], case["id"]


@outside
def test_the_public_tree_vectors():
    tree = json.loads(Path(VECTORS, "merkle_tree.json").read_text())
    leaves = [bytes.fromhex(leaf) for leaf in tree["leaves_hex"]]
    assert [grow(leaves[:size])[0].hex() for size in range(9)] == tree["roots_hex_by_size"]
    for level, expected in enumerate(tree["node_hashes_hex_by_level"]):
        spans = [(start, start + 2**level) for start in range(0, 8, 2**level)]
        assert [node.hex() for node in grow(leaves)[1](spans)] == expected
