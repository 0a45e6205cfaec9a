"""Forgeries that reuse a marked image's noise."""

from collections.abc import Sequence

from sealmark.core.attacks import Attacked, Goal, Scene, Victim
from sealmark.plugins.lib.forgery import reuse_noise, stolen_noise


class Reuse:
    goal: Goal = "forgery"

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        images, prompts = [v.image for v in victims], [v.other_prompt for v in victims]
        return [Attacked(image) for image in reuse_noise(scene.generator, images, prompts)]


class ReuseSame:
    """The victim's own prompt. No mark that is tied to meaning can tell this from the original."""

    goal: Goal = "forgery"

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        noise = stolen_noise(scene.generator, [victim.image for victim in victims])
        images = scene.generator.generate([victim.prompt for victim in victims], noise)
        return [Attacked(image) for image in images]
