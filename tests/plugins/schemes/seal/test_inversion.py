from itertools import pairwise

import numpy as np
import pytest

from sealmark.core.errors import ModelError
from sealmark.core.keys import seed_noise
from sealmark.plugins.inverters.ddim import DdimInverter, FixedPointInverter, OneCallInverter
from sealmark.plugins.lib.ddim import ddim_step
from sealmark.plugins.lib.weights.schedule import split_prediction


@pytest.mark.parametrize("kind", ["epsilon", "v_prediction", "sample"])
def test_each_prediction_type_gives_back_both_parts(kind):
    clean, noise = seed_noise(0, 1, 2, 50)
    output = {"epsilon": noise, "v_prediction": 0.6 * noise - 0.8 * clean, "sample": clean}[kind]
    parts = split_prediction(kind, 0.6 * clean + 0.8 * noise, output, 0.36)
    assert np.allclose(parts, (clean, noise), atol=1e-5)


def test_an_unknown_prediction_type_is_refused():
    with pytest.raises(ModelError, match="flow"):
        split_prediction("flow", np.zeros(1), np.zeros(1), 0.5)


@pytest.mark.parametrize(("model", "prompt"), [("mini", "a red bag on grass"), ("cifar10", "")])
def test_both_inverters_recover_a_real_models_noise(make_home, model, prompt):
    """The miniature predicts v, and the CIFAR model epsilon."""
    generator = make_home(model).keys.load_active().stack.generator
    noise = seed_noise(3, 1, 1, *generator.noise_shape(generator.sizes[0]))
    encoded = generator.encode(generator.generate([prompt], noise))

    def recovered(estimate):
        return np.corrcoef(estimate.ravel(), noise.ravel())[0, 1]

    floor = max(0.3, recovered(encoded) + 0.1)
    assert recovered(DdimInverter(generator, 10).estimate(encoded, 0)) > floor
    assert (
        recovered(OneCallInverter(generator, [100 if prompt else 10]).estimate(encoded, 0)) > floor
    )


def test_fixed_point_undoes_sampling_more_exactly_than_ddim(home):
    generator = home.keys.load_active().stack.generator
    noise = seed_noise(3, 1, 1, 4, 32, 32)

    def sampled(latents):
        for source, target in pairwise(np.linspace(999, 0, 11).round().astype(int).tolist()):
            latents = ddim_step(generator, latents, source, target)
        return latents

    clean = sampled(noise)
    plain, refined = (
        i(generator, 10).estimate(clean, 0) for i in (DdimInverter, FixedPointInverter)
    )
    assert np.std(refined - noise) < 0.8 * np.std(plain - noise)
    assert np.std(sampled(refined) - clean) < np.std(sampled(plain) - clean) / 2
