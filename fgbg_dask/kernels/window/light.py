"""How the light of some frames differs from a reference, and how to undo that."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import NEUTRAL, Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner
from fgbg_dask.kernels.lanes import cast, load_inside, store_inside
from fgbg_dask.kernels.window.grids import PROBE_SPACING, Cells, Picture
from fgbg_dask.kernels.window.light_fit import fit_light

CLIPPED_BLACK, CLIPPED_WHITE = 17, 232  # pixels beyond these may be: video ends at 16 and 235


class Light(NamedTuple):
    """The light of some frames, relative to a reference."""

    gain: Picture
    """(time, row, column)."""
    offset: Picture
    """(time, 3): of luma, Cb and Cr."""
    saturation: Picture
    """(time,): the gain of chroma, as a share of the luma's."""
    residual: Picture
    """(time, row, column): the luma that gain and offset do not explain."""
    edges: NDArray[np.int8]
    """(time, row, column): 1 where the reference's edge shows, -1 where it is hidden, else 0."""
    changed: Picture
    """(time,): the share of probes in patches that are left much brighter or darker."""
    relit: NDArray[np.bool_]
    """(time,): one gain does not explain the picture, yet it still shows the reference's edges."""
    same: NDArray[np.bool_]
    """(time,): there is nothing to undo."""

    @classmethod
    def measure(cls, probes: Picture, reference: Picture) -> Self:
        """Fit (time, channel, row, column) to one (channel, row, column)."""
        gain, residual = np.empty((2, len(probes), *probes.shape[2:]), np.float32)
        offset, edges = np.zeros((len(probes), 3), np.float32), np.empty(gain.shape, np.int8)
        saturation, changed = np.ones((2, len(probes)), np.float32)
        relit, same = np.empty((2, len(probes)), bool)
        light = cls(gain, offset, saturation, residual, edges, changed, relit, same)
        fit_light(np.ascontiguousarray(probes), np.ascontiguousarray(reference), *light)
        return light

    def part(self, times: slice) -> Self:
        fields: list[Any] = [field[times] for field in self]
        return type(self)(*fields)

    def undo_thumbnails(self, pictures: Picture) -> Picture:
        """Thumbnails in the reference's light."""
        _, channels, rows, columns = pictures.shape
        neutral = np.array([0, NEUTRAL, NEUTRAL], np.float32)[:channels, None, None]
        gain = self.gain.repeat(PROBE_SPACING, axis=2).repeat(PROBE_SPACING, axis=1)
        shifted = pictures - (neutral + self.offset[:, :channels, None, None])
        shifted[:, 1:] /= self.saturation[:, None, None, None]
        return np.clip(shifted / gain[:, None, :rows, :columns] + neutral, 0, 255)

    def undo(self, frames: Frames, rows: Cells, columns: Cells) -> Frames:
        """Even-sized frames in the reference's light. `rows`, `columns` name each quad's probe."""
        if self.same.all():
            return frames
        out = Frames.empty(len(frames), frames.shape, colour=frames.chroma is not None)
        light = self.gain, self.offset, self.saturation
        _undo(frames.luma, frames.chroma_planes, *light, rows, columns, out.luma, out.chroma_planes)
        return out


def unclipped(undone: Picture, raw: Picture) -> Picture:
    """Raise the cells that a high gain burnt out to what the other thumbnails show there."""
    luma, clipped = undone[:, 0], (raw[:, 0] >= CLIPPED_WHITE) & (undone[:, 0] < raw[:, 0] - 4)
    if (places := clipped.any(axis=0)).any():
        usual = np.zeros_like(luma[0])
        usual[places] = np.sort(luma[:, places], axis=0)[len(luma) * 5 // 6]
        np.copyto(luma, np.clip(usual, luma, raw[:, 0]), where=clipped)
    return undone


@inner
def _rescale(row: Bytes, scales: NDArray[np.int16], before: int, after: int, out: Bytes) -> None:
    """(row - before / 8) * scales / 1024 + after, rounded, in 16-bit arithmetic."""
    for x in range(0, row.size, 64):
        levels, scale = (
            8 * cast(load_inside(row, x, 64), np.int16) - before,
            load_inside(scales, x, 64),
        )
        product = cast(8 * levels, np.int32) * cast(scale, np.int32)
        rounded = cast(product >> 16, np.int16) - (8 * levels * scale >> 15)
        store_inside(out, x, cast(min(max(rounded + after, 0), 255), np.uint8))


@gufunc(
    "u1[:,:], u1[:,:,:], f4[:,::1], f4[::1], f4, u4[::1], u4[::1], u1[:,::1], u1[:,:,::1]",
    "(y,x),(c,v,u),(r,k),(o),(),(v),(u)->(y,x),(c,v,u)",
)
def _undo(
    luma: Bytes,
    chroma: Bytes,
    gain: Picture,
    offset: Picture,
    saturation: float,
    rows: Cells,
    columns: Cells,
    out_luma: Bytes,
    out_chroma: Bytes,
) -> None:
    pairs = np.empty(columns.size, np.uint32)
    by_quad, by_pixel = np.empty(columns.size, np.int16), pairs.view(np.int16)
    for v in range(rows.size):
        if v == 0 or rows[v] != rows[v - 1]:
            pair = scale = 0
            for u in range(columns.size):
                if u == 0 or columns[u] != columns[u - 1]:
                    inverse = 1024 / gain[rows[v], columns[u]]
                    pair = int(inverse + 0.5) * 0x10001  # for both pixels of the quad
                    scale = int(min(inverse / saturation + 0.5, 32767))
                pairs[u], by_quad[u] = pair, scale
        for y in (2 * v, 2 * v + 1):
            _rescale(luma[y], by_pixel, round(8 * min(max(offset[0], -255), 255)), 0, out_luma[y])
        for plane in range(len(chroma)):
            before = round(8 * (NEUTRAL + min(max(offset[1 + plane], -127), 127)))
            _rescale(chroma[plane, v], by_quad, before, NEUTRAL, out_chroma[plane, v])
