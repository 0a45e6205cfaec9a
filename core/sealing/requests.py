"""Checks what callers ask to have generated, before any work."""

import json
import math
from dataclasses import asdict, replace
from numbers import Integral, Real

from sealmark.core.errors import RequestError
from sealmark.core.profiles.stack import Stack
from sealmark.core.roles import Adjustable, Adjustments, Generator

MAX_PROMPT_LENGTH = 10_000
MAX_STEPS = 999


def checked_prompt(stack: Stack, prompt: str | None) -> str:
    text, model = _checked_text(prompt), stack.profile.model
    if stack.generator.prompted and not text:
        raise RequestError(f"model {model} needs a prompt; give one")
    if text and not stack.generator.prompted:
        raise RequestError(f"model {model} is unconditional; leave out the prompt")
    return text


def adjusted(stack: Stack, wanted: Adjustments) -> tuple[Generator, bytes]:
    """The generator under these adjustments, and what stands for them in a nonce."""
    steps, guidance = wanted.steps, wanted.guidance
    if steps is not None and not (isinstance(steps, Integral) and 1 <= int(steps) <= MAX_STEPS):
        raise RequestError(f"{steps!r} steps are out of range; use from 1 to {MAX_STEPS}")
    if guidance is not None and not (isinstance(guidance, Real) and 0 <= guidance < math.inf):
        raise RequestError(f"guidance {guidance!r} is out of range; use a number from 0 up")
    wanted = replace(
        wanted,
        steps=steps and int(steps),
        guidance=None if guidance is None else float(guidance),
        negative_prompt=_checked_text(wanted.negative_prompt) or None,
    )
    if wanted == Adjustments():
        return stack.generator, b""
    if not isinstance(stack.generator, Adjustable):
        raise RequestError(
            f"model {stack.profile.model} takes steps, guidance and negative prompts only from "
            "its profile; leave them out"
        )
    return stack.generator.adjusted(wanted), json.dumps(asdict(wanted)).encode()


def _checked_text(prompt: str | None) -> str:
    text = (prompt or "").strip()
    if len(text) > MAX_PROMPT_LENGTH:
        raise RequestError(f"a prompt is over {MAX_PROMPT_LENGTH:,} characters; shorten it")
    if text != text.encode(errors="replace").decode():
        raise RequestError(f"prompt {text!a} is not valid Unicode; write it in UTF-8")
    return text
