"""On the PYTHONPATH, this hides the extras `models` and `heic`, and refuses every connection."""

import sys

HIDDEN = (
    *("torch", "diffusers", "transformers", "sentence_transformers", "accelerate"),
    *("huggingface_hub", "safetensors", "matplotlib", "pillow_heif"),
)
sys.modules.update(dict.fromkeys(HIDDEN))


def _refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("the network was used")


sys.addaudithook(_refuse)
