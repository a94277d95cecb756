"""The frame that the user gives as the scene with nothing in it."""

import io

import numpy as np

from fgbg_dask.batch.median import median_frame
from fgbg_dask.batch.pixels import Pixels
from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.workers import Workers
from fgbg_dask.errors import InputError
from fgbg_dask.frames import Frames, Indices
from fgbg_dask.store.location import LEDGER_FOLDER, Location
from fgbg_dask.video.pictures import load_picture


def empty_scene(
    plan: Plan, pixels: Pixels, workers: Workers, store: Location, *, colour: bool
) -> Frames | None:
    """The frame that the settings give as the scene with nothing in it, if they give one."""
    if picture := getattr(plan.settings, "empty_scene", None):
        frame = load_picture(picture, plan.timeline.geometry)
    elif plan.empty_row is not None:
        frame = _empty_frame(plan, np.array([plan.empty_row]), pixels, workers, store)
    else:
        return None
    return frame if colour else Frames(frame.luma)


def _empty_frame(
    plan: Plan, rows: Indices, pixels: Pixels, workers: Workers, store: Location
) -> Frames:
    """The store keeps a copy, since its file is among the first that a recorder deletes."""
    key = f"{LEDGER_FOLDER}/empty-{plan.hash_of(rows, repr(plan.timeline.geometry).encode())}.npz"
    if saved := store.read(key):
        return Frames(**np.load(io.BytesIO(saved)))
    if (frame := median_frame(plan, rows, pixels, workers)) is None:
        raise InputError("the frame in the middle of empty_seconds is damaged. Give another range.")
    buffer = io.BytesIO()
    np.savez(buffer, **{name: plane for name, plane in vars(frame).items() if plane is not None})
    store.write(key, buffer.getvalue())
    return frame
