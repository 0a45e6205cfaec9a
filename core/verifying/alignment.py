"""Fits a pose to a pattern that is known to be in the image's noise."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, unit
from sealmark.core.geometry.pose import Pose
from sealmark.core.profiles.inverters import cell_size
from sealmark.core.roles import Generator, PixelReader

Estimate = Callable[[Pose], Floats]
"""The noise of one image, as it lies on a pose's canvas."""

_PROBE, _PEAK_WIDTH = 0.125, 0.25
"""In cells: how far the image is moved to feel the slope, and how soon the match falls off."""
_SLIGHTEST_TURN = 0.1
"""In cells at the canvas's edge. Less is not worth a warp."""
_MOVES = 6
_MIN_GAIN = 0.005


def posed_reader(reader: PixelReader, image: Image, generator: Generator) -> Estimate:
    """Warping costs more than a reader does, so it is done at the size that the reader sees."""
    cell, least_side = cell_size(generator), min(min(size) for size in generator.sizes)
    factor = max(1, int(cell // reader.pixels_a_cell))
    if min(image.size) >= least_side and not (image.width % factor or image.height % factor):
        image = image.reduce(factor)

    def read(pose: Pose) -> Floats:
        columns, rows = (round(side / cell) for side in pose.canvas)
        return reader.read(pose.reduced(factor).align(image), rows, columns)

    return read


def agreement(estimate: Estimate, pose: Pose, pattern: Floats) -> Floats:
    """By cell. For a pattern of unit noise, the sum is a z score."""
    seen = unit(estimate(pose) * pose.covered(*pattern.shape[1:]))
    return np.asarray(np.einsum("chw,chw->hw", seen, pattern))


def fit_pose(estimate: Estimate, pose: Pose, pattern: Floats) -> tuple[Pose, float]:
    """The pose nearby that matches best, and its z, by Gauss-Newton on shift, scale and turn."""
    score = float(agreement(estimate, pose, pattern).sum())
    for _ in range(_MOVES):
        move = _best_move(estimate, pose, pattern, max(score, 1))
        for length in (1, 0.4):
            candidate = _moved(pose, length * move)
            better = float(agreement(estimate, candidate, pattern).sum())
            if better > score + _MIN_GAIN * abs(score):
                break
        else:
            break
        pose, score = candidate, better
    return pose, score


def _best_move(estimate: Estimate, pose: Pose, pattern: Floats, score: float) -> Floats:
    """Each cell says which way it would rather lie. This is the move that suits them best."""
    rows, columns = pattern.shape[1:]
    cell, valid = pose.canvas.width / columns, pose.covered(rows, columns)
    down, across = (place[valid] + 0.5 for place in np.indices((rows, columns)))
    x, y = pose.along_image(cell * (across - columns / 2), cell * (down - rows / 2))
    one, zero, probe = np.ones_like(x), np.zeros_like(x), _PROBE * cell

    def slope(right: float, below: float) -> Floats:
        ahead, behind = (
            agreement(estimate, _moved(pose, np.array([s * right, s * below, 0, 0, 0])), pattern)
            for s in (probe, -probe)
        )
        return np.asarray((ahead - behind)[valid] / (2 * probe))

    # How far each cell goes, across and then down, for each of the move's five parts.
    effects = np.block([[one, zero], [zero, one], [x, zero], [zero, y], [-y, x]])
    stiffness = score / max(1, len(x)) / (_PEAK_WIDTH * cell) ** 2
    slopes = np.concatenate([slope(1, 0), slope(0, 1)])
    move = np.linalg.lstsq(effects.T * stiffness, slopes)[0]
    if pose.degrees % 90 == 0 and abs(move[4]) * max(rows, columns) / 2 < _SLIGHTEST_TURN:
        move[4] = 0
    reach = abs(move @ effects).max(initial=0) / cell
    return np.asarray(move / max(1, reach), np.float32)


def _moved(pose: Pose, move: Floats) -> Pose:
    across, down, wider, taller, turn = move.tolist()
    window = pose.window.scaled(1 + wider, 1 + taller).moved(across, down)
    return replace(pose, window=window, degrees=pose.degrees + math.degrees(turn))
