"""Once a `Locator` has found its mark: works out where the sealed picture lies in the image."""

from dataclasses import replace
from itertools import filterfalse

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import RequestError
from sealmark.core.geometry.borders import content_boxes, mat, without_mat
from sealmark.core.geometry.coverage import Coverage
from sealmark.core.geometry.panels import panels
from sealmark.core.geometry.pose import WHOLE, Box, Pose
from sealmark.core.io.images import turn_hue
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.roles import PixelReader
from sealmark.core.verdict import Finding
from sealmark.core.verifying.alignment import agreement, fit_pose, posed_reader
from sealmark.core.verifying.trials import Match, Test, Trial, retest

_SLACK = 0.015
"""An edge that lies this share of the image from another is taken to be the same edge."""
_KEPT = 0.97
_HUE_TURNS = range(0, 360, 45)
_CLEARLY_BETTER = 1.1


def place(inverter: ListedInverter, test: Test) -> Test:
    """The test, repeated with the image aligned on the whole of the sealed picture's canvas."""
    if test.detection.pattern is None or test.trial.fitted:
        return test
    if test.trial.rough or test.trial.pose.content != WHOLE:
        test = retest(inverter, test, _fitted_pose(inverter, test), fitted=True)
    # The first extent may be a guess, which the better view then corrects.
    test = _on_its_canvas(inverter, _on_its_canvas(inverter, test))
    return retest(inverter, test, test.trial.pose.showing(_frame(test)))


def _on_its_canvas(inverter: ListedInverter, test: Test) -> Test:
    if (extent := test.detection.extent) is None:
        return test
    pose = test.trial.pose.on_canvas(extent.scaled(inverter.cell(), inverter.cell()))
    try:
        inverter.generator.noise_shape(pose.canvas)
    except RequestError:  # the model makes no such size, so it was misread
        return test
    return retest(inverter, test, pose.showing(WHOLE), origins=((0, 0),))


def second_look(match: Match) -> Trial | None:
    """With the pose fitted to the mark; and for an image that stands accused, its hues or shape."""
    inverter, trial = match.key.stack.inverters[0], replace(match.trial, counts=False)
    if match.detection.pattern is None:
        return None
    if not trial.fitted:
        trial = replace(trial, pose=_fitted_pose(inverter, match), fitted=True)
    if match.has(Finding.FAIL):
        aligned = trial.pose.align(trial.image)
        if (hidden := mat(aligned)) is not None:
            filled, note = without_mat(aligned, hidden), "It was cut to a shape."
            return replace(trial, aligned=filled, hidden=hidden, restored=note)
        if turn := _hue_turn(inverter, aligned, trial.pose, match.detection.pattern):
            return replace(
                trial, aligned=turn_hue(aligned, turn), restored="Its colours were changed."
            )
    return None if trial.pose == match.trial.pose else trial


def _fitted_pose(inverter: ListedInverter, test: Test) -> Pose:
    trial, pattern = test.trial, test.detection.pattern
    if pattern is None or not isinstance(reader := inverter.plugin, PixelReader):
        return trial.pose
    return fit_pose(posed_reader(reader, trial.image, inverter.generator), trial.pose, pattern)[0]


def _hue_turn(inverter: ListedInverter, aligned: Image, pose: Pose, pattern: Floats) -> int:
    """The degrees that bring the mark out best. Part of it lies in the colours."""
    if not isinstance(reader := inverter.plugin, PixelReader):
        return 0
    _, rows, columns = pattern.shape
    small = aligned.resize((columns * reader.pixels_a_cell, rows * reader.pixels_a_cell))

    def score(degrees: int) -> float:
        estimate = reader.read(turn_hue(small, degrees), rows, columns)
        z = float(agreement(lambda _: estimate, pose, pattern).sum())
        return z if degrees else z * _CLEARLY_BETTER

    return max(_HUE_TURNS, key=score)


def _frame(test: Test) -> Box:
    """The part of the image that shows the picture.

    A picture that was cropped, and then framed, has a canvas that runs on under the frame. That
    frame is no change to the picture. A plain one is told from a banner by its even opposite sides.
    """
    pose, image, pattern = test.trial.pose, test.trial.image, test.detection.pattern
    bounds = pose.bounds()
    if pattern is None:
        return WHOLE

    def is_plain(box: Box) -> bool:
        return Coverage.of(pose.showing(box), image).plain_border

    even = (
        b for b in content_boxes(image) if np.allclose(b[:2], np.subtract(1, b[2:]), atol=_SLACK)
    )
    boxes = list(filter(is_plain, even))
    if bounds.overlap(WHOLE) < 1 - 2 * _SLACK:
        boxes += filterfalse(is_plain, panels(image))
    marked = (test.view.estimate * pattern).sum(axis=0) * test.view.valid

    def holds_the_mark(box: Box) -> bool:
        return bool(marked[pose.showing(box).covered(*marked.shape)].sum() >= _KEPT * marked.sum())

    cutting = [box for box in boxes if bounds.overlap(box) < _KEPT * bounds.overlap(WHOLE)]
    return max(filter(holds_the_mark, cutting), key=bounds.overlap, default=WHOLE)
