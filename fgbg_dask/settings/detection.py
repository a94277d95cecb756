"""The settings that turn frames into masks."""

from typing import Any, Literal

from pydantic import Field, model_validator

from fgbg_dask.settings.base import Validated

PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": {"model": "sliding"}}


class Detection(Validated):
    """The background model, the first test and the refinement."""

    preset: Literal["default", "paper"] = Field(
        "default", description="Starting values for the settings that are not given."
    )
    model: str = Field("window", description="Background model.")
    colour: bool = Field(True, description="Use chroma as well as luma.")
    closed_loop: bool = Field(False, description="Keep foreground out of the sliding model.")
    threshold: Literal["fdr", "fpr", "fixed"] = Field("fdr", description="The first test.")
    alpha: float = Field(0.01, gt=0, lt=1, description="Error rate of the fdr and fpr tests.")
    foreground_passes: int = Field(1, ge=0, le=32, description="Passes of the foreground model.")
    mrf_passes: int = Field(3, ge=0, le=32, description="Passes of the Markov random field.")
    fields: tuple[str, ...] = Field((), description="Intermediate fields to keep in the result.")

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return PRESETS.get(str(values.get("preset", "default")), {}) | values
