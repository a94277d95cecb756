"""Slow, obvious NumPy twins of the kernels, and scenes to try them on."""

import numpy as np
from scipy import ndimage

from fgbg_dask.frames import Frames


def street(frames=60, shape=(48, 64), *, colour=True, seed=0, size=12, noise=2.0):
    """A textured scene that one square crosses, and where the square is."""
    rng = np.random.default_rng(seed)
    scene = ndimage.gaussian_filter(rng.normal(0, 1, (*shape, 3)), (2, 2, 1))
    pictures = 100 + 20 * scene / scene.std() + rng.normal(0, noise, (frames, *shape, 3))
    truth = np.zeros((frames, *shape), bool)
    for time, x in enumerate(np.linspace(0, max(shape[1] - size, 0), frames).astype(int)):
        truth[time, shape[0] // 3 : shape[0] // 3 + size, x : x + size] = True
    pictures[truth] += (110, 90, 60)
    pictures = pictures.clip(0, 255).round().astype(np.uint8)
    return (pictures if colour else pictures[..., 0].copy()), truth


def f_measure(mask, truth):
    mask = np.asarray(mask)
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def channels(frames: Frames):
    """(time, channel, y, x) as floats, with chroma repeated to full size."""
    height, width = frames.shape
    chroma = frames.chroma_planes.repeat(2, 2).repeat(2, 3)[..., :height, :width]
    return np.concatenate([frames.luma[:, None], chroma], axis=1).astype(float)


def neighbours(values, radius, fill):
    """Each shifted copy of the last two axes within `radius`, except the unshifted one."""
    height, width = values.shape[-2:]
    padding = [(0, 0)] * (values.ndim - 2) + [(radius, radius)] * 2
    padded = np.pad(values, padding, constant_values=fill)
    for y, x in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (y, x) != (radius, radius):
            yield padded[..., y : y + height, x : x + width]


def foreground_density(picture, labels, refinement):
    """Equation 3 for one (channel, y, x) picture, and how many neighbours each pixel had."""
    radius, total, count = refinement.foreground_radius, 0.0, 0
    kernels = refinement.kernels[[0, 1, 1][: len(picture)]]
    shifted = zip(neighbours(picture, radius, 0), neighbours(labels, radius, False), strict=True)
    for other, label in shifted:
        apart = np.abs(picture - other).astype(int)
        total += label * np.prod([k[d] for k, d in zip(kernels, apart, strict=True)], axis=0)
        count += label
    uniform, flat = 256.0 ** -len(picture), refinement.flat_share
    mixed = (1 - flat) * total / np.maximum(count, 1) + flat * uniform
    return np.where(count > 0, mixed, uniform), count


def refine(picture, surprise, doubt, first, refinement):
    """The foreground passes and the MRF passes of one frame, in 64ths of a nat."""

    def ratio_from(labels):
        density, count = foreground_density(picture, labels, refinement)
        ratio = surprise + refinement.log_theta + np.rint(64 * np.log(density.clip(1e-300)))
        ratio = np.where((count > 0) | first, ratio, np.minimum(ratio, 0))
        ratio = np.maximum(np.minimum(ratio, refinement.ceiling), refinement.floor)
        return np.where(surprise > 0, ratio, refinement.floor)

    labels, ratio = first, ratio_from(np.zeros_like(first))
    for _ in range(refinement.foreground_passes):
        ratio = ratio_from(labels)
        labels = ratio > 0
    for number in range(refinement.mrf_passes):
        lifted = 0 < number == refinement.mrf_passes - 1
        held = ratio if lifted else np.minimum(ratio, refinement.ceiling - 8.0 * doubt)
        lean = sum(neighbours(np.where(labels, 1, -1), refinement.mrf_radius, -refinement.framed))
        labels = held * refinement.gamma / 64 + lean > 0
    return labels
