"""What stays put in a few frames."""

from fgbg_dask.batch.pixels import Pixels
from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.tasks import Median
from fgbg_dask.batch.workers import Workers
from fgbg_dask.frames import Frames, Indices


def median_frame(plan: Plan, rows: Indices, pixels: Pixels, workers: Workers) -> Frames | None:
    """The median of the intact frames at `rows`, from a worker, or None if there are none."""
    geometry = plan.timeline.geometry
    reader = pixels.reader(int(rows[0]), int(rows[-1]) + 1)
    parts = workers.stream([Median(reader, rows, geometry.shape, geometry.colour)])
    return next(iter([part for _, part in parts if isinstance(part, Frames)]), None)
