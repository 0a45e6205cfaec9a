"""The types that a plugin's author needs. Import them from here: their own modules may move."""

from sealmark.core.arrays import Floats, Integers, Mask, Shape
from sealmark.core.attacks import Attack, Attacked, Goal, Scene, Victim
from sealmark.core.catalog import Catalog
from sealmark.core.errors import (
    ComputeError,
    ItemError,
    ModelError,
    ProfileError,
    RequestError,
    UnavailableError,
)
from sealmark.core.geometry.pose import Box, Pose
from sealmark.core.home import Home
from sealmark.core.hookspecs import KeyEvent, Register, Scheme
from sealmark.core.io.images import Attachment
from sealmark.core.io.sizes import Size
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.presets import Preset
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import (
    Accusation,
    Adjustable,
    Adjustments,
    Autoencoder,
    Caveats,
    Denoiser,
    Describer,
    Detection,
    Detector,
    Drafter,
    Embedder,
    Generator,
    HasCollisionLaw,
    Hasher,
    HasModels,
    InlineSampler,
    Inverter,
    Judgement,
    Lead,
    Lenient,
    Locator,
    ManyKeys,
    Mark,
    Meaning,
    Model,
    PixelReader,
    Sample,
    Sampler,
    Steerable,
    TileEmbedder,
    Timing,
    View,
)
from sealmark.core.sealing.marking import Begin, Marking, Stepwise
from sealmark.core.sealing.plan import Level, Step
from sealmark.core.sealing.sealed import Manifest, Sealed, SignedFile
from sealmark.core.verdict import Decision, Effort, Finding, Findings, SealRecord, Verdict
from sealmark.plugins.lib.collision_law import collision_law

__all__ = [
    "Accusation", "Adjustable", "Adjustments", "Attachment", "Attack", "Attacked", "Autoencoder",
    "Begin", "Box", "Calibration", "Catalog", "Caveats", "ComputeError", "Decision", "Denoiser",
    "Describer", "Detection", "Detector", "Drafter", "Effort", "Embedder", "Finding", "Findings",
    "Floats", "Generator", "Goal", "HasCollisionLaw", "HasModels", "Hasher", "Home",
    "InlineSampler", "Integers", "Inverter", "ItemError", "Judgement", "Key", "KeyEvent", "Lead",
    "Lenient", "Level", "LoadedKey", "Locator", "Manifest", "ManyKeys", "Mark", "Marking", "Mask",
    "Meaning", "Model", "ModelError", "PixelReader", "Pose", "Preset", "ProfileError", "Register",
    "RequestError", "Sample", "Sampler", "Scene", "Scheme", "SealRecord", "Sealed", "Shape",
    "SignedFile", "Size", "Steerable", "Step", "Stepwise", "TileEmbedder", "Timing",
    "UnavailableError", "Verdict", "Victim", "View", "collision_law",
]  # fmt: skip
