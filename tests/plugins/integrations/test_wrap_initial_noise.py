"""`home.wrap` with a key whose scheme marks only the initial noise."""

import pytest
import tiny
import torch
import ways

from sealmark.core.errors import RequestError

PROMPT = "a red dress on grass"


def test_it_seals_repeats_and_shows_callbacks_no_draft(beacon_home):
    pipe, steps = beacon_home.wrap(ways.use(tiny.miniature(), "DPM++ 2M")), []

    def call(guidance, **options):
        generator = ways.seeded(1, 2)
        options |= {"num_inference_steps": 10, "guidance_scale": guidance, "generator": generator}
        return pipe([PROMPT, "a blue bag on gravel"], **options).sealed

    first = call(5, callback_on_step_end=lambda _, step, __, tensors: steps.append(step) or tensors)
    found = beacon_home.verify_many(one.png for one in first)
    assert [(d.verdict, d.seal_id) for d in found] == [("authentic", one.seal_id) for one in first]
    assert steps == [*range(10)] * max(one.attempts for one in first)
    assert [one.png for one in call(5.0)] == [one.png for one in first]
    assert not {one.seal_id for one in call(4)} & {one.seal_id for one in first}


@pytest.mark.parametrize(
    ("scheduler", "options", "message"),
    [
        ("DDIM", {"latents": torch.zeros(1, 4, 32, 32)}, "`latents` would replace"),
        ("DDIM", {"width": 192, "height": 128}, 'add "192x128" to generator.sizes'),
        ("DDIM", {"eta": 0.5}, "DDIMScheduler adds fresh noise"),
        ("Euler a", {}, "rotate --scheme seal-inline"),
        ("DPM++ 2M SDE", {}, "adds fresh noise"),
    ],
)
def test_what_cannot_be_marked_raises(beacon_home, scheduler, options, message):
    pipe = beacon_home.wrap(ways.use(tiny.miniature(), scheduler))
    with pytest.raises(RequestError, match=message):
        pipe(PROMPT, num_inference_steps=4, **options)


def test_image_to_image_is_refused(beacon_home, plain):
    with pytest.raises(RequestError, match="starts from an image"):
        beacon_home.wrap(ways.as_kind(tiny.miniature(), "Image2Image"))(PROMPT, plain[0])


def test_so_is_a_loop_of_ones_own(beacon_home):
    with pytest.raises(RequestError, match="marks only initial noise"):
        beacon_home.start_marking([3, 1, 0], print)
