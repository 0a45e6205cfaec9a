"""The thresholds that SEAL's detectors take from a profile's calibration."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from sealmark.core.errors import ProfileError
from sealmark.core.profiles.profile import Calibration, describe_fault

Degrees = Annotated[float, Field(gt=0, lt=180)]


class Thresholds(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    accept: Degrees | None = None
    reject: Degrees | None = None
    """Content passes up to the angle `accept`, and fails from this one."""
    region: PositiveFloat | None = None
    """The region score from which an image is tampered."""

    @classmethod
    def of(cls, calibration: Calibration | None) -> Self:
        try:
            return cls.model_validate(calibration.thresholds if calibration else {})
        except ValidationError as error:
            fault = describe_fault(error, "calibration")
            raise ProfileError(f"the profile has {fault}; correct it") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.accept is None) != (self.reject is None):
            raise ValueError("accept and reject go together")
        if self.accept and self.reject and self.accept >= self.reject:
            raise ValueError(f"accept ({self.accept:g}) must be under reject ({self.reject:g})")
        return self
