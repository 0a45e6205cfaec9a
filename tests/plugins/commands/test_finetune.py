import json
from pathlib import Path

import numpy as np
import pytest

from sealmark.plugins.commands.finetune.pairs import Pair
from sealmark.plugins.commands.finetune.training import distinct_batches, train
from sealmark.plugins.embedders.caption import CaptionEmbedder


def test_it_saves_an_encoder_that_a_profile_can_name(cli, make_home, home):
    Path("few.toml").write_text("[generator]\nsteps = 5\n")
    options = "--profile", "few.toml", "-n", 10, "--epochs", 2, "--learning-rate", 1e-4
    run = cli("finetune", "--model", "mini", *options, "-o", "my encoder")
    assert run.status == 0, run.err
    assert "Trained on 8 pairs. On 2 pairs of held-out prompts" in run.out
    pairs = [json.loads(line) for line in Path("my encoder/pairs.jsonl").read_text().splitlines()]
    assert [pair["first"].split()[-1] for pair in pairs] == [p["prompt"].split()[-1] for p in pairs]

    thresholds = ["calibration.accept=50", "calibration.reject=70"]
    tuned = make_home(settings=["embedder.encoder=my encoder", *thresholds])
    old, new = (
        h.keys.load_active().stack.embedder.embed_texts(["a bag"])[0] for h in (home, tuned)
    )
    assert 0.5 < old @ new < 0.99999
    assert tuned.verify(tuned.generate("a red dress on grass", seed=1).png).verdict == "authentic"
    assert "is not empty" in cli("finetune", "--model", "mini", "-o", "my encoder").err


def test_training_draws_partners_together(home):
    encoder = CaptionEmbedder(
        encoder=home.keys.load_active().stack.profile.embedder["encoder"]
    ).load_encoder()
    pairs = [Pair("", "a coat", "a tractor"), Pair("", "a boot", "a planet")]

    def margin():
        return float((encoder.encode(["a tractor", "a boot"]) @ encoder.encode("a coat")) @ [1, -1])

    assert margin() < 0
    train(encoder, pairs, 12, 1e-4, 0)
    assert margin() > 0


def test_no_batch_sets_a_caption_against_itself():
    random = np.random.default_rng(0)
    pairs = [Pair("", str(a), str(b)) for a, b in random.integers(300, size=(600, 2))]
    batches = distinct_batches(pairs, random)
    assert sum(map(len, batches)) >= 595
    for batch in batches:
        texts = [text for pair in batch for text in {pair.first, pair.second}]
        assert len(batch) <= 64
        assert len(texts) == len(set(texts))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "cifar10"), "needs a prompted model"),
        (("--model", "mini", "--prompts", "one.txt"), "at least 4 different prompts"),
        (("--model", "mini", "--learning-rate", "nan"), "out of range"),
    ],
)
def test_refusals(cli, options, message):
    Path("one.txt").write_text("a red dress on grass\n" * 9)
    run = cli("finetune", *options, "-o", "out")
    assert (run.status, Path("out").exists()) == (2, False)
    assert message in run.err
