import numpy as np
import pytest
import torch
import transformers

from sealmark.core.errors import ComputeError
from sealmark.plugins.embedders.caption import CaptionEmbedder
from sealmark.plugins.mini.preset import mini

ENCODER = mini().embedder["encoder"]


def save_tiny_blip2(folder, poison=False, language="opt"):
    """The real classes, with random weights: this shows that they run, not that they caption."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cat", "dog", "red", "blue", "sky"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    pixels = transformers.BlipImageProcessorPil(size={"height": 16, "width": 16})
    processor = transformers.Blip2Processor(pixels, tokenizer, num_query_tokens=4)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tower = shape | {"intermediate_size": 32, "initializer_range": 0.5}
    text = shape | {"model_type": "opt", "vocab_size": 11, "ffn_dim": 32, "init_std": 0.5}
    text |= {"word_embed_proj_dim": 16, "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    if language == "t5":  # as in the paper's captioner
        text = {"model_type": "t5", "vocab_size": 11, "d_model": 16, "d_ff": 32, "num_layers": 1}
        text |= {"bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 0}
    config = transformers.Blip2Config(
        vision_config=tower | {"image_size": 16, "patch_size": 8},
        qformer_config=tower | {"encoder_hidden_size": 16},
        text_config=text,
        num_query_tokens=4,
        image_token_index=processor.tokenizer.convert_tokens_to_ids("<image>"),
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    model = transformers.Blip2ForConditionalGeneration(config)
    if poison:
        model.language_projection.weight.data.fill_(float("nan"))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def test_blip_names_the_colour_and_ground(home, sealed):
    captions = home.keys.load_active().stack.embedder.describe([s.image for s in sealed])
    for caption, prompt in zip(captions, (s.prompt for s in sealed), strict=True):
        assert (caption.split()[1], caption.split()[-1]) == (prompt.split()[1], prompt.split()[-1])


def test_a_chat_captioner_is_asked_and_its_answer_alone_is_the_caption(photos):
    embedder = CaptionEmbedder("HuggingFaceTB/SmolVLM-256M-Instruct", ENCODER, 1, max_tokens=12)
    (caption,) = embedder.describe(photos[:1])
    assert "cat" in caption
    assert "Describe" not in caption


def test_an_embedding_does_not_depend_on_its_batch(home, sealed):
    embedder, images = home.keys.load_active().stack.embedder, [s.image for s in sealed]
    assert np.allclose(embedder.embed(images)[2], embedder.embed(images[2:3])[0], atol=1e-4)


@pytest.mark.parametrize("language", ["opt", "t5"])
@pytest.mark.parametrize("captions", [1, 3])
def test_blip2_runs_through_the_same_code(tmp_path, photos, captions, language):
    embedder = CaptionEmbedder(
        save_tiny_blip2(tmp_path, language=language), ENCODER, captions, max_tokens=6
    )
    vectors = embedder.embed(photos)
    assert vectors.shape == (2, 384)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("captions", [1, 3])
def test_nan_from_the_captioner_is_an_error(tmp_path, photos, captions):
    embedder = CaptionEmbedder(save_tiny_blip2(tmp_path, True), ENCODER, captions, max_tokens=6)
    with pytest.raises(ComputeError, match="NaN"):
        embedder.embed(photos)
