"""Each family's real pipeline class, built tiny. Its random weights show layout, not detection."""

from importlib.resources import files

import diffusers
import torch
import transformers

MINI = files("sealmark.plugins.mini") / "generator"
FAMILIES = ("stable-diffusion", "sdxl", "sd3", "flux", "qwen")


def _vae(channels, **options):
    return diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=(8, 8, 8),
        latent_channels=channels,
        norm_num_groups=4,
        mid_block_add_attention=False,
        **options,
    )


def _unet(width, **options):
    return diffusers.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(8, 16),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=width,
        attention_head_dim=2,
        norm_num_groups=4,
        **options,
    )


def _qwen(words, heads):
    small = {"hidden_size": 16, "intermediate_size": 16}
    rope = {"rope_type": "default", "mrope_section": [1, 1, 2], "rope_theta": 1e6}
    text = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2_5_VLConfig(
        text_config=small | text | {"vocab_size": len(words), "rope_parameters": rope},
        vision_config=small | {"depth": 1, "num_heads": 2, "out_hidden_size": 16},
    )
    return diffusers.QwenImagePipeline(
        diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        diffusers.AutoencoderKLQwenImage(8, 16, [1, 1, 1], 1, temperal_downsample=[False, True]),
        transformers.Qwen2_5_VLForConditionalGeneration(config),
        words,
        diffusers.QwenImageTransformer2DModel(
            joint_attention_dim=16, axes_dims_rope=(4, 4, 8), **heads
        ),
    )


def build(family, vae=None):
    torch.manual_seed(0)
    words = transformers.CLIPTokenizer.from_pretrained(str(MINI / "tokenizer"))
    pieces = [
        (piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz")
    ]
    letters = transformers.T5Tokenizer(vocab=pieces, extra_ids=0, model_max_length=512)
    clip = transformers.CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=16,
        projection_dim=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        eos_token_id=words.eos_token_id,
    )
    t5 = transformers.T5Config(vocab_size=len(pieces), d_model=32, d_kv=8, d_ff=8, num_layers=1)
    plain, projecting = transformers.CLIPTextModel, transformers.CLIPTextModelWithProjection
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    euler = diffusers.EulerDiscreteScheduler(**betas, steps_offset=1, timestep_spacing="leading")
    channels = vae.config.latent_channels if vae else 16
    heads = {"num_layers": 1, "attention_head_dim": 16, "num_attention_heads": 2}
    match family:
        case "stable-diffusion":
            unet = _unet(16, time_cond_proj_dim=8)
            pipeline = diffusers.StableDiffusionPipeline(
                _vae(4), plain(clip), words, unet, euler, None, None, requires_safety_checker=False
            )
        case "sdxl":
            vae = _vae(
                4, scaling_factor=0.5, latents_mean=[1, 0, -1, 2], latents_std=[2, 1, 3, 0.5]
            )
            unet = _unet(
                32,
                addition_embed_type="text_time",
                addition_time_embed_dim=4,
                projection_class_embeddings_input_dim=40,
            )
            pipeline = diffusers.StableDiffusionXLPipeline(
                vae, plain(clip), projecting(clip), words, words, unet, euler, add_watermarker=False
            )
        case "sd3":
            transformer = diffusers.SD3Transformer2DModel(
                sample_size=16,
                in_channels=channels,
                out_channels=channels,
                joint_attention_dim=32,
                caption_projection_dim=32,
                pooled_projection_dim=32,
                pos_embed_max_size=32,
                **heads,
            )
            pipeline = diffusers.StableDiffusion3Pipeline(
                transformer,
                diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
                vae or _vae(16, scaling_factor=1.5305, shift_factor=0.0609),
                *(projecting(clip), words, projecting(clip), words, None, None),
            )
        case "flux":
            transformer = diffusers.FluxTransformer2DModel(
                in_channels=4 * channels,
                num_single_layers=1,
                joint_attention_dim=32,
                pooled_projection_dim=16,
                axes_dims_rope=(4, 4, 8),
                guidance_embeds=True,
                **heads,
            )
            pipeline = diffusers.FluxPipeline(
                diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
                vae or _vae(16, scaling_factor=0.3611, shift_factor=0.1159),
                *(plain(clip), words, transformers.T5EncoderModel(t5), letters, transformer),
            )
        case "qwen":
            pipeline = _qwen(words, heads)
    for part in pipeline.components.values():
        if isinstance(part, torch.nn.Module):
            part.eval()
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def miniature(dtype=torch.float32):
    pipeline = diffusers.StableDiffusionPipeline.from_pretrained(str(MINI), dtype=dtype)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
