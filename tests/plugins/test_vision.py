"""CLIP, SigLIP and ViT, built tiny with random weights: this shows the loading, not their worth."""

import numpy as np
import pytest
import torch
import transformers as tf

from sealmark.core.errors import ModelError
from sealmark.plugins.commands.evaluate.clip import ClipScorer
from sealmark.plugins.embedders.vision import VisionEmbedder

TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
SEEING = TINY | {"image_size": 32, "patch_size": 8}
PIXELS = {"size": {"height": 32, "width": 32}}
CLIP_PIXELS = {"size": {"shortest_edge": 32}, "crop_size": 32}


def build(kind, folder):
    torch.manual_seed(0)
    model, processor = {
        "clip": lambda: (
            tf.CLIPModel(tf.CLIPConfig(text_config=TINY, vision_config=SEEING, projection_dim=8)),
            tf.CLIPImageProcessorPil(**CLIP_PIXELS),
        ),
        "siglip": lambda: (
            tf.SiglipModel(tf.SiglipConfig(text_config=TINY, vision_config=SEEING)),
            tf.SiglipImageProcessorPil(**PIXELS),
        ),
        "vit": lambda: (
            tf.ViTForImageClassification(tf.ViTConfig(**SEEING)),
            tf.ViTImageProcessorPil(**PIXELS),
        ),
    }[kind]()
    for part in (model, processor):
        part.save_pretrained(folder)
    return model.eval(), processor


@pytest.mark.parametrize("kind", ["clip", "siglip", "vit"])
def test_it_gives_the_models_own_features(kind, photos, tmp_path):
    model, processor = build(kind, tmp_path / kind)
    square = photos[1]
    with torch.no_grad():
        inputs = processor([square], return_tensors="pt")
        if kind == "vit":  # its checkpoint has no pooler, and a random one would differ each time
            expected = model.vit(**inputs).last_hidden_state[0, 0]
        else:
            expected = model.get_image_features(**inputs).pooler_output[0]
    rows = VisionEmbedder(kind).embed([square, photos[0]])
    assert rows[0] == pytest.approx((expected / expected.norm()).numpy(), abs=1e-4)
    assert VisionEmbedder(kind, side=48).embed(photos).shape == rows.shape


def test_a_checkpoint_with_missing_weights_is_refused(photos, tmp_path):
    model, _ = build("vit", tmp_path / "vit")
    model.config.num_hidden_layers = 2
    model.config.save_pretrained("vit")
    with pytest.raises(ModelError, match="lacks"):
        VisionEmbedder("vit").embed(photos)


def test_the_clip_score_is_clips_own_cosine(photos, tmp_path, home):
    model, processor = build("clip", tmp_path / "clip")
    tokenizer = home.keys.load_active().stack.generator.weights.pipeline.tokenizer
    tokenizer.save_pretrained("clip")
    prompts = ["a red dress on grass", "a blue bag " * 60]
    scores = ClipScorer("clip").score(photos, prompts)
    with torch.no_grad():
        inputs = tokenizer(prompts[:1], return_tensors="pt", padding="max_length", max_length=77)
        logits = model(**inputs, **processor(photos[:1], return_tensors="pt")).logits_per_image
    assert scores[0] == pytest.approx(
        100 * float(logits / model.logit_scale.detach().exp()), abs=0.01
    )
    assert np.isfinite(scores).all()
    build("vit", tmp_path / "vit")
    with pytest.raises(ModelError, match="reads no text"):
        ClipScorer("vit")
