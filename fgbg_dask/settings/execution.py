"""How the work is run. Nothing here can change a result."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from fgbg_dask.settings.base import Validated


def _parse_tile(value: Any) -> Any:
    sides = re.split(r"\s*[xX,]\s*", value.strip()) if isinstance(value, str) else value
    try:
        height, width = (int(side) for side in sides)
    except (TypeError, ValueError):
        raise ValueError("give a height and a width, as in 256x256") from None
    if min(height, width) < 1:
        raise ValueError("a tile needs a height and a width above zero")
    # Chroma is at half size, so tiles start at even pixels.
    return height + height % 2, width + width % 2


class Execution(Validated):
    """Where the work runs, and in what pieces."""

    tile: Annotated[tuple[int, int], BeforeValidator(_parse_tile)] | None = Field(
        None, description="Work on tiles of this size rather than on whole frames."
    )
    workers: int | None = Field(
        None,
        ge=0,
        le=1024,
        description="Worker processes to start (default: what the job and the machine suit). "
        "0 works in this process.",
    )
    memory_limit: ByteSize | None = Field(
        None, gt=0, description="Memory that each worker may use, such as 4GB."
    )
    scheduler: str | None = Field(
        None, description="Use a running Dask scheduler: its address, or its scheduler file."
    )
    stall_seconds: float = Field(
        900, gt=0, description="Restart a worker that makes no progress for this long."
    )

    @model_validator(mode="after")
    def _own_workers_or_a_scheduler(self) -> "Execution":
        if self.scheduler and self.workers is not None:
            raise ValueError("a scheduler brings its own workers: give workers or scheduler.")
        return self
