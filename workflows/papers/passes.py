"""Figure 3 of the foreground-adaptive paper: P_F and the labels of one object, pass by pass."""

import numpy as np
from matplotlib.figure import Figure
from scenes import sheet
from scipy import ndimage

from fgbg_dask import InputError, Settings, detect
from fgbg_dask.frames import Bytes, Flags

PRESET = Settings(preset="paper")
FIELDS = "background_density", "foreground_density", "labels"
CONTEXT = 24  # pixels shown about the object


def largest_object(mask: Flags) -> tuple[slice, ...]:
    objects, count = ndimage.label(ndimage.binary_dilation(mask, iterations=3))
    if not count:
        raise InputError("nothing moves in this footage after the warm-up.")
    box = ndimage.find_objects(objects)[np.bincount(objects[mask]).argmax() - 1]
    return tuple(slice(max(side.start - CONTEXT, 0), side.stop + CONTEXT) for side in box)


def picture(frames: Bytes) -> Figure:
    plain = detect(frames, PRESET)[["mask", "foreground_fraction"]].compute()
    time = int(plain["foreground_fraction"].argmax("time"))
    rows, columns = largest_object(plain["mask"][time].values)
    # Fields are large, so they are worked out for the part of the frame that is shown.
    part = frames[: time + 1, rows, columns]
    fields = detect(part, PRESET, fields=FIELDS).isel(time=time).compute()
    foreground, mrf = PRESET.foreground_passes, PRESET.mrf_passes
    titles = ["first test", *(f"foreground pass {n + 1}" for n in range(foreground))]
    titles += [f"MRF pass {n + 1}" for n in range(mrf)]
    labels = [(title, fields[f"labels_{n}"]) for n, title in enumerate(titles)]
    densities = [
        (f"P_F of pass {n + 1}", fields[f"foreground_density_{n}"]) for n in range(foreground)
    ]
    return sheet(
        [
            [("P_B", fields["background_density"]), *densities],
            labels[: foreground + 1],
            [("frame", part[time]), *labels[foreground + 1 :]],
        ],
        inches=2.6,
    )
