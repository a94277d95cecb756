"""The picture of the scene that reports show."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from fgbg_dask.batch.median import median_frame
from fgbg_dask.batch.pixels import Pixels
from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.workers import Workers
from fgbg_dask.frames import NEUTRAL, Bytes, Indices
from fgbg_dask.store.layout import scene_step
from fgbg_dask.video.pixels import as_rgb

SCENE_FRAMES = 5
SCENE_SECONDS = 40


def scene_rows(plan: Plan) -> Indices:
    """A few frames that are cheap to decode, from around the first noon if the time is known."""
    timeline = plan.timeline
    rows = np.flatnonzero(timeline.key & ~timeline.lost)
    if not len(rows := rows if len(rows) else np.flatnonzero(~timeline.lost)[:1]):
        return rows
    times, wanted = timeline.time[rows], timeline.time[0]
    if timeline.wall_clock:
        zone = ZoneInfo(plan.settings.timezone)
        start = wanted.astype("M8[us]").item().replace(tzinfo=UTC).astimezone(zone)
        noon = datetime.combine(start.date() + timedelta(start.hour > 14), time(12), zone)
        wanted = np.datetime64(int(noon.timestamp()), "s")
    away = np.abs(times - times[np.abs(times - wanted).argmin()])
    rows = rows[away <= np.timedelta64(SCENE_SECONDS // 2, "s")]
    return np.unique(rows[np.linspace(0, len(rows) - 1, SCENE_FRAMES).astype(int)])


def scene_picture(plan: Plan, rows: Indices, pixels: Pixels, workers: Workers) -> Bytes | None:
    """A small RGB picture of what stays put in the frames at `rows`, if they can be read."""
    if any(map(plan.is_gone, plan.timeline.source[rows])):
        return None
    if (frame := median_frame(plan, rows, pixels, workers)) is None:
        return None
    geometry = plan.timeline.geometry
    ys, xs = np.ix_(*(np.arange(0, side, scene_step(geometry.shape)) for side in geometry.shape))
    planes = np.full((3, ys.size, xs.size), NEUTRAL, np.uint8)
    planes[0] = frame.luma[0, ys, xs]
    if frame.chroma is not None:
        planes[1:] = frame.chroma[0][:, ys // 2, xs // 2]
    return as_rgb(planes, geometry)
