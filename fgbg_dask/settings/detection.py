"""The settings that turn frames into masks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from fgbg_dask.settings.base import Pair, Validated

MODELS = ("window", "sliding", "gaussian", "mixture")

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "model": "sliding",
        "colour": False,
        "variance": 6.0,
        "threshold": "fixed",
        "theta": 0.00811,
        "foreground_passes": 3,
        "foreground_variance": 6.0,
        "mrf_passes": 3,
        "mrf_size": 3,
        "gamma": 0.8,
        "robust": False,
    },
}


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a neighbourhood needs a centre, so its size is odd")
    return size


Size = Annotated[int, Field(ge=3, le=31), AfterValidator(_odd)]
Passes = Annotated[int, Field(ge=0, le=32)]


class Detection(Validated):
    """The background model, the first test and the refinement."""

    preset: Literal["default", "paper"] = Field(
        "default", description="Starting values for the settings that are not given."
    )

    model: str = Field(
        "window", description=f"Background model: {', '.join(MODELS)}, or MODULE:FUNCTION."
    )
    colour: bool = Field(True, description="Use chroma as well as luma.")
    window_seconds: float = Field(
        60, ge=1, description="One model serves this long, and looks as far back and ahead."
    )
    bandwidth_scale: float = Field(
        1,
        ge=0.25,
        le=4,
        description="Widens the window model's kernels. Below 1 finds fainter things.",
    )
    empty_scene: str | None = Field(None, description="A picture of the scene with nothing in it.")
    empty_seconds: Pair[float] | None = Field(
        None, description="START,END in seconds of a stretch with nothing in the scene."
    )
    history: int = Field(80, ge=2, le=255, description="N, the frames in the sliding model.")
    closed_loop: bool = Field(False, description="Keep foreground out of the sliding model.")
    variance: float | None = Field(
        None,
        ge=0.25,
        le=10_000,
        description="Of the sliding model's kernel (else 6) or the gaussian model (else fitted).",
    )
    centre: Literal["median", "mean"] = Field("median", description="Of the gaussian model.")
    tail: Literal["discrete", "erfc"] = Field(
        "discrete", description="The gaussian model's p-score: exact for whole levels, or erfc."
    )
    components: int = Field(3, ge=1, le=8, description="Gaussians in the mixture model.")

    threshold: Literal["fdr", "fpr", "fixed"] = Field("fdr", description="The first test.")
    alpha: float = Field(0.01, ge=1e-6, lt=1, description="Error rate of the fdr and fpr tests.")
    theta: float = Field(
        0.02,
        ge=0,
        le=1000,
        description="Threshold on P_B in the fixed test, and on P_B / P_F after it.",
    )

    foreground_passes: Passes = Field(1, description="Passes of the foreground model.")
    foreground_size: Size = Field(7, description="Side of the foreground model's neighbourhood.")
    foreground_variance: float = Field(
        64, ge=0.25, le=10_000, description="Of the foreground model's kernel."
    )
    mrf_passes: Passes = Field(6, description="Passes of the Markov random field.")
    mrf_size: Size = Field(9, description="Side of the Markov neighbourhood.")
    gamma: float = Field(5.5, ge=0.05, description="Markov temperature: lower smooths more.")
    robust: bool = Field(
        True, description="Bound one pixel's evidence, and widen the Markov field above 720p."
    )

    fields: tuple[str, ...] = Field((), description="An intermediate field to keep, or 'all'.")

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = PRESETS.get(str(values.get("preset", "default")), {}) | values
        papers_model = values.get("preset") == "paper" and values["model"] == "sliding"
        return {"closed_loop": papers_model} | values

    @field_validator("model")
    @classmethod
    def _known_model(cls, name: str) -> str:
        if name not in MODELS and not re.fullmatch(r"[\w.]+:\w+", name):
            raise ValueError(f"choose {', '.join(MODELS)}, or name your own as MODULE:FUNCTION")
        return name

    @field_validator("fields", mode="before")
    @classmethod
    def _name_each_pass(cls, asked: Any, info: ValidationInfo) -> tuple[str, ...]:
        foreground, mrf = info.data.get("foreground_passes", 0), info.data.get("mrf_passes", 0)
        single = ("background", "background_density", "p_score", "water_level")
        groups = {name: [name] for name in (*single, "effective_threshold")}
        groups["foreground_density"] = [f"foreground_density_{i}" for i in range(foreground + 1)]
        groups["labels"] = [f"labels_{i}" for i in range(foreground + mrf + 1)]
        known = [name for names in groups.values() for name in names]
        groups["all"] = known
        wanted: set[str] = set()
        for name in [asked] if isinstance(asked, str) else asked:
            if name not in groups and name not in known:
                raise ValueError(f"the fields are {', '.join(groups)}")
            wanted.update(groups.get(name, [name]))
        return tuple(name for name in known if name in wanted)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.closed_loop and self.model != "sliding":
            raise ValueError(f"closed_loop needs the sliding model, not {self.model!r}.")
        if self.empty_scene and self.empty_seconds:
            raise ValueError("give empty_scene or empty_seconds, not both.")
        if (self.empty_scene or self.empty_seconds) and self.model not in ("window", "gaussian"):
            raise ValueError(
                f"an empty scene needs the window or gaussian model, not {self.model!r}."
            )
        if self.empty_seconds and not 0 <= self.empty_seconds[0] <= self.empty_seconds[1]:
            raise ValueError("empty_seconds is START,END with 0 <= START <= END.")
        return self
