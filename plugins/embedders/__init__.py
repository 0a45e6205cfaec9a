"""Embedders, which turn an image into a vector for what it means."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_embedders(register: Register) -> None:
    register("caption", f"{__name__}.caption:CaptionEmbedder", "Captions, then sentence embeddings")
    register(
        "layout", f"{__name__}.layout:LayoutEmbedder", "Coarse light and shade; needs no model"
    )
    register("dinov2", f"{__name__}.vision:Dinov2", "The class token of a DINOv2 model")
    register(
        "vision",
        f"{__name__}.vision:VisionEmbedder",
        "Any transformers vision model: CLIP, SigLIP, ViT",
    )
