"""What happens to images, by accident and on purpose. Attacks see models, never the key."""

from sealmark.core.hookspecs import Register, hookimpl

_ATTACKS = {
    "rotation": ("transforms:Rotation", "Turns the image within its frame"),
    "jpeg": ("transforms:Jpeg", "Compresses it"),
    "crop": ("transforms:Crop", "Keeps part of it, scaled back up"),
    "blur": ("transforms:Blur", "Blurs it"),
    "noise": ("transforms:Noise", "Adds Gaussian noise"),
    "brightness": ("transforms:Brightness", "Scales its brightness by a random factor"),
    "screenshot": ("transforms:Screenshot", "Shows it in a feed, and captures the screen"),
    "regeneration": ("latents:Regeneration", "Adds noise to its latents, and denoises them"),
    "average-removal": ("averaging:AverageRemoval", "Subtracts what many marked images share"),
    "cat": ("paste:Cat", "Pastes a cat on it"),
    "banner": ("paste:Banner", "Lays a plain band across it"),
    "copy": ("copying:Copy", "Moves its fine detail onto an unrelated image"),
    "copy-same": ("copying:CopySame", "Moves its fine detail onto another image of its prompt"),
    "ghost": ("copying:Ghost", "Blends it, layout and all, into another image of its prompt"),
    "reuse": ("forgery:Reuse", "Generates something else from its noise"),
    "reuse-same": ("forgery:ReuseSame", "Generates the same meaning from its noise"),
    "latent-forgery": ("latents:LatentForgery", "Nudges another image's latents towards its own"),
    "average-forgery": ("averaging:AverageForgery", "Adds what marked images share to another"),
}


@hookimpl
def register_attacks(register: Register) -> None:
    for name, (target, summary) in _ATTACKS.items():
        register(name, f"{__name__}.{target}", summary)
