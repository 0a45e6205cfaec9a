"""The families whose denoiser is a flow-matching transformer: SD3, Flux and Qwen-Image."""

from collections.abc import Mapping
from typing import Any

from sealmark.plugins.lib.pipelines.family import Family, Schedule
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator
from sealmark.plugins.models.flow.schedule import Flow


class _FlowFamily(Family):
    denoiser, half, patch = "transformer", "bfloat16", 2

    def schedule(self, config: Mapping[str, Any]) -> Schedule:
        return Flow(config)

    def normalisation(self, vae: Mapping[str, Any]) -> tuple[Any, Any]:
        return vae["shift_factor"] or 0.0, vae["scaling_factor"]


class _Sd3(_FlowFamily):
    pipeline_class, relatives = "StableDiffusion3Pipeline", "StableDiffusion3"

    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        return tuple(pipeline.encode_prompt("", None, None, do_classifier_free_guidance=False)[::2])

    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        return pipeline.transformer(
            hidden_states=latents,
            timestep=1000 * time,
            encoder_hidden_states=prompt[0],
            pooled_projections=prompt[1],
        ).sample


class _Packed(_FlowFamily):
    """Its pipeline takes each 2x2 block of cells as one token."""

    def pack(self, latents: Any) -> Any:
        from torch.nn.functional import pixel_unshuffle

        return pixel_unshuffle(latents, 2).flatten(2).transpose(1, 2)

    def unpack(self, latents: Any, height: int, width: int) -> Any:
        from torch.nn.functional import pixel_shuffle

        return pixel_shuffle(latents.transpose(1, 2).unflatten(2, (height // 2, width // 2)), 2)


class _Flux(_Packed):
    pipeline_class, relatives, takes_negative_prompt = "FluxPipeline", "Flux", False

    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        return tuple(pipeline.encode_prompt("", None)[:2])

    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        height, width = latents.shape[2:]
        packed = pipeline.transformer(
            hidden_states=self.pack(latents),
            timestep=time,
            guidance=time.new_ones(len(time))
            if pipeline.transformer.config.guidance_embeds
            else None,
            encoder_hidden_states=prompt[0],
            pooled_projections=prompt[1],
            txt_ids=latents.new_zeros(prompt[0].shape[1], 3),
            img_ids=pipeline._prepare_latent_image_ids(
                len(latents), height // 2, width // 2, latents.device, latents.dtype
            ),
        ).sample
        return self.unpack(packed, height, width)


class _Qwen(_Packed):
    """Its VAE was made for video, and takes a picture as one frame."""

    pipeline_class, vae_class = "QwenImagePipeline", "AutoencoderKLQwenImage"
    relatives = "QwenImage"

    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        return (pipeline.encode_prompt("")[0],)

    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        height, width = latents.shape[2:]
        packed = pipeline.transformer(
            hidden_states=self.pack(latents),
            timestep=time,
            encoder_hidden_states=prompt[0],
            img_shapes=[[(1, height // 2, width // 2)]] * len(latents),
        ).sample
        return self.unpack(packed, height, width)

    def guidance_options(self, scale: float, negative: str | None, count: int) -> dict[str, Any]:
        # It guides only when it is given a negative prompt.
        return {"true_cfg_scale": scale, "negative_prompt": [negative or " "] * count}

    def encode(self, vae: Any, pixels: Any) -> Any:
        return super().encode(vae, pixels[:, :, None])[:, :, 0]

    def decode(self, vae: Any, encoding: Any) -> Any:
        return super().decode(vae, encoding[:, :, None])[:, :, 0]

    def normalisation(self, vae: Mapping[str, Any]) -> tuple[Any, Any]:
        return vae["latents_mean"], [1 / spread for spread in vae["latents_std"]]


class Sd3(PipelineGenerator):
    family = _Sd3()


class Flux(PipelineGenerator):
    family = _Flux()


class Qwen(PipelineGenerator):
    family = _Qwen()
