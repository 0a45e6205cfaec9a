"""Train the miniature text-to-image pipeline and its captioner on two CPU cores.

Usage: python train_mini.py {vae,unet,captioner} MINUTES   (in that order; writes to plugins/mini)
Needs Debian's dataset-fashion-mnist, and scikit-image for its texture photographs.
"""

import copy
import gzip
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
import transformers
from tokenizers import pre_tokenizers

MINI = Path(__file__).parents[2] / "plugins/mini"
SIZE = 128
ITEMS = [
    "t-shirt",
    "trousers",
    "sweater",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
COLOURS = {
    "red": (0.95, 0.12, 0.12),
    "blue": (0.15, 0.3, 1.0),
    "yellow": (1.0, 0.9, 0.1),
    "white": (1.0, 1.0, 1.0),
    "purple": (0.65, 0.2, 0.9),
    "orange": (1.0, 0.55, 0.05),
}
GROUNDS = {
    "grass": (skimage.data.grass(), (0.35, 0.85, 0.25)),
    "bricks": (skimage.data.brick(), (1.0, 0.55, 0.4)),
    "gravel": (skimage.data.gravel(), (0.7, 0.7, 0.75)),
    "water": (skimage.data.gravel().T.copy(), (0.15, 0.65, 0.8)),
}
WORDS = ["a", "on", "t", *ITEMS[1:], *COLOURS, *GROUNDS]
BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()  # slower than float32 without it
random = np.random.default_rng(0)


def read_idx(name: str, offset: int) -> np.ndarray:
    with gzip.open(f"/usr/share/datasets/fashion-mnist/train-{name}-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=offset)


GARMENTS = read_idx("images-idx3", 16).reshape(-1, 28, 28)
LABELS = read_idx("labels-idx1", 8)


def resized(grey: np.ndarray, side: int) -> torch.Tensor:
    return F.interpolate(torch.tensor(grey / 255.0).float()[None, None], side, mode="bicubic")[0]


def texture(photo: np.ndarray, side: int) -> torch.Tensor:
    span = int(side * random.uniform(0.6, 1.0))
    top, left = random.integers(0, 512 - span, 2)
    return resized(photo[top : top + span, left : left + span], side)


def scene() -> tuple[torch.Tensor, str]:
    """One coloured garment on a textured ground, in [-1, 1], with its caption."""
    index = random.integers(len(LABELS))
    colour, ground = random.choice(list(COLOURS)), random.choice(list(GROUNDS))
    photo, tint = GROUNDS[ground]
    image = texture(photo, SIZE) * torch.tensor(tint).view(3, 1, 1)
    side = int(random.integers(88, 109))
    top, left = (SIZE - side) // 2 + random.integers(-8, 9, 2)
    grey = resized(GARMENTS[index], side).clamp(0, 1)
    cloth = 0.3 + 0.5 * grey / grey.max() + 0.35 * texture(GROUNDS["gravel"][0], side)
    alpha = ((grey - 0.04) * 8).clamp(0, 1)
    window = image[:, top : top + side, left : left + side]
    window.lerp_(cloth * torch.tensor(COLOURS[colour]).view(3, 1, 1), alpha)
    return image.clamp(0, 1) * 2 - 1, f"a {colour} {ITEMS[LABELS[index]]} on {ground}"


def scenes(count: int) -> tuple[torch.Tensor, list[str]]:
    images, captions = zip(*(scene() for _ in range(count)), strict=True)
    return torch.stack(images), list(captions)


def fit(model: Any, loss_at: Callable[[float], Any], minutes: float, rate: float) -> Any:
    """Optimise for a fixed time; `loss_at` gets the fraction elapsed. Returns averaged weights."""
    average = copy.deepcopy(model).requires_grad_(False)
    optimiser = torch.optim.AdamW(model.parameters(), rate, (0.9, 0.99), fused=True)
    start, step, smooth = time.time(), 0, 0.0
    while (done := (time.time() - start) / (60 * minutes)) < 1:
        step += 1
        optimiser.param_groups[0]["lr"] = rate * min(step / 100, 1, 2 * (1 - done))
        with torch.autocast("cpu", torch.bfloat16, BFLOAT16):
            loss = loss_at(done)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        for mean, now in zip(average.parameters(), model.parameters(), strict=True):
            mean.lerp_(now.detach(), max(0.01, 10 / (step + 10)))
        smooth += (loss.item() - smooth) * max(0.02, 1 / step)
        if step % 200 == 0:
            print(f"step {step} at {done:.0%}: loss {smooth:.4f}", flush=True)
    return average.eval()


def train_vae(minutes: float) -> None:
    vae = diffusers.AutoencoderKL(
        block_out_channels=(16, 32, 48),
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        norm_num_groups=4,
        mid_block_add_attention=False,
        sample_size=SIZE,
    ).to(memory_format=torch.channels_last)

    def loss_at(done: float) -> torch.Tensor:
        images = scenes(4)[0]
        if done < 0.6:
            top, left = random.integers(0, SIZE - 64, 2)
            images = images[..., top : top + 64, left : left + 64]
        posterior = vae.encode(images).latent_dist
        latents = posterior.mean + 0.05 * torch.randn_like(posterior.mean)
        error = F.l1_loss(vae.decode(latents).sample.float(), images)
        channels = posterior.mean.float().transpose(0, 1).flatten(1)
        moments = channels @ channels.T / channels.shape[1]
        return error + 0.01 * F.mse_loss(moments.float(), torch.eye(4))  # keeps all four in use

    vae = fit(vae, loss_at, minutes, 2e-3)
    vae.quant_conv.weight[4:], vae.quant_conv.bias[4:] = 0, -6  # log-variance of the 0.05 above
    scale = 1 / vae.encode(scenes(64)[0]).latent_dist.mode().std().item()
    vae.register_to_config(scaling_factor=round(scale, 4))
    vae.to(memory_format=torch.contiguous_format).save_pretrained(MINI / "generator/vae")


def word_tokenizer() -> transformers.CLIPTokenizer:
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces, merges = [*letters, *(letter + "</w>" for letter in letters)], []
    for word in WORDS:
        parts = [*word[:-1], word[-1] + "</w>"]
        merges += [(parts[i], "".join(parts[i + 1 :])) for i in reversed(range(len(parts) - 1))]
    merges = list(dict.fromkeys(merges))
    pieces += ["".join(pair) for pair in merges] + ["<|startoftext|>", "<|endoftext|>"]
    vocab = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    return transformers.CLIPTokenizer(vocab=vocab, merges=merges, model_max_length=16)


def train_unet(minutes: float) -> None:
    vae = diffusers.AutoencoderKL.from_pretrained(MINI / "generator/vae")
    tokenizer = word_tokenizer()
    text = transformers.CLIPTextModel(
        transformers.CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=1,
            num_attention_heads=2,
            max_position_embeddings=16,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )
    unet = diffusers.UNet2DConditionModel(
        sample_size=SIZE // 4,
        block_out_channels=(32, 64, 96),
        layers_per_block=1,
        norm_num_groups=8,
        attention_head_dim=2,
        cross_attention_dim=64,
        down_block_types=("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
    ).to(memory_format=torch.channels_last)
    scheduler = diffusers.DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        steps_offset=1,
        clip_sample=False,
        set_alpha_to_one=False,
        prediction_type="v_prediction",
    )
    batches, captions = [], [""]
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, BFLOAT16):
        for _ in range(1000):
            images, words = scenes(16)
            batches.append(vae.encode(images).latent_dist.sample().float())
            captions += words
    latents = torch.cat(batches) * vae.config.scaling_factor
    tokens = tokenizer(captions, padding="max_length", truncation=True, return_tensors="pt")

    def loss_at(done: float) -> torch.Tensor:
        rows = torch.randint(len(latents), (16,))
        prompts = tokens.input_ids[(rows + 1) * (torch.rand(16) > 0.15)]  # row 0 is the empty one
        clean, noise = latents[rows], torch.randn_like(latents[rows])
        times = (torch.rand(16) ** 0.8 * 1000).long()
        guess = unet(scheduler.add_noise(clean, noise, times), times, text(prompts)[0]).sample
        return F.mse_loss(guess.float(), scheduler.get_velocity(clean, noise, times))

    unet, text = fit(torch.nn.ModuleList([unet, text]), loss_at, minutes, 1.5e-3)
    unet.to(memory_format=torch.contiguous_format)
    pipeline = diffusers.StableDiffusionPipeline(
        vae, text, tokenizer, unet, scheduler, None, None, requires_safety_checker=False
    )
    pipeline.to(torch.float16).save_pretrained(MINI / "generator")


def train_captioner(minutes: float) -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "-", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    shape = {"hidden_size": 96, "intermediate_size": 192, "num_attention_heads": 3}
    model = transformers.BlipForConditionalGeneration(
        transformers.BlipConfig(
            vision_config={
                **shape,
                "num_hidden_layers": 3,
                "image_size": 48,
                "patch_size": 8,
                "initializer_range": 0.05,
            },
            text_config={
                **shape,
                "num_hidden_layers": 1,
                "vocab_size": len(words),
                "encoder_hidden_size": 96,
                "max_position_embeddings": 64,
                "initializer_range": 0.05,
                "bos_token_id": 2,
                "sep_token_id": 3,
                "eos_token_id": 3,
                "pad_token_id": 0,
            },
        )
    )
    batches, captions = [], []
    for _ in range(600):
        images, sentences = scenes(64)
        batches.append(F.interpolate(images, 48, mode="bicubic", antialias=True))
        captions += sentences
    pixels = torch.cat(batches)
    tokens = tokenizer(captions, padding=True, return_tensors="pt").input_ids

    def loss_at(done: float) -> torch.Tensor:
        rows = torch.randint(len(pixels), (64,))
        images = pixels[rows].lerp(F.avg_pool2d(pixels[rows], 3, 1, 1), torch.rand(64, 1, 1, 1))
        images = images * (0.7 + 0.7 * torch.rand(64, 1, 1, 1)) + 0.1 * torch.randn(64, 3, 1, 1)
        ids = tokens[rows]
        output = model(images.clamp(-1, 1), ids, labels=ids.masked_fill(ids == 0, -100))
        return torch.as_tensor(output.loss)

    fit(model, loss_at, minutes, 1.5e-3).half().save_pretrained(MINI / "captioner")
    images = transformers.BlipImageProcessorPil(
        size={"height": 48, "width": 48}, image_mean=[0.5] * 3, image_std=[0.5] * 3
    )
    transformers.BlipProcessor(images, tokenizer).save_pretrained(MINI / "captioner")


if __name__ == "__main__":
    torch.manual_seed(0)
    stages = {"vae": train_vae, "unet": train_unet, "captioner": train_captioner}
    stages[sys.argv[1]](float(sys.argv[2]))
