"""The miniature's preset, and the only prompts that it understands."""

from dataclasses import replace
from itertools import product
from pathlib import Path

from sealmark.core.profiles.presets import Preset

COLOURS = ("red", "blue", "yellow", "white", "purple", "orange")
ITEMS = (
    *("t-shirt", "trousers", "sweater", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "boot"),
)
GROUNDS = ("grass", "bricks", "gravel", "water")
PROMPTS = tuple("a {} {} on {}".format(*words) for words in product(COLOURS, ITEMS, GROUNDS))


def mini() -> Preset:
    preset = replace(Preset.read(Path(__file__).with_name("mini.toml")), prompts=PROMPTS)
    centre = preset.schemes["seal-beacon"]["calibration"]["centre"]
    return preset.with_tables("seal-inline", calibration={"centre": centre})
