"""The papers' equations in plain float64 NumPy, written without regard for speed."""

import numpy as np
from scipy import ndimage, stats

LEVELS = np.arange(256)


def kernel(difference, variance=6.0):
    return np.exp(-np.square(difference, dtype=float) / (2 * variance)) / np.sqrt(
        2 * np.pi * variance
    )


def kernel_density(samples, variance=6.0):
    """Equation 1 at every level: (sample, ...) to (..., level)."""
    return kernel(LEVELS - samples[..., None], variance).mean(axis=0)


def at(densities, levels):
    return np.take_along_axis(densities, levels[..., None].astype(int), axis=-1)[..., 0]


def p_score(densities, levels):
    """Equation 4 of the FDR paper, in which densities within a millionth are equal."""
    less_likely = densities <= at(densities, levels)[..., None] * (1 + 2**-20)
    return (densities * less_likely).sum(axis=-1) / densities.sum(axis=-1)


def fisher(*p_scores):
    return stats.chi2.sf(-2 * np.log(np.maximum(p_scores, 1e-300)).sum(axis=0), 2 * len(p_scores))


def foreground_density(frame, labels, radius=3):
    """Equation 3, without the centre pixel."""
    levels, flags = np.pad(frame.astype(float), radius), np.pad(labels, radius)
    total, count = np.zeros((2, *frame.shape))
    for y, x in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (y, x) != (radius, radius):
            shifted = slice(y, y + frame.shape[0]), slice(x, x + frame.shape[1])
            total += flags[shifted] * kernel(frame - levels[shifted])
            count += flags[shifted]
    return np.where(count > 0, total / np.maximum(count, 1), 1 / 256)


def paper_masks(frames, history=80, theta=0.00811, gamma=0.8, passes=3, feedback=None):
    """Equations 1, 4 and 8 in a closed loop, which other masks may drive as `feedback`."""
    samples, masks = frames[:history].copy(), np.zeros(frames.shape, bool)
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    for time in range(history, len(frames)):
        frame = frames[time]
        p_b = kernel(frame.astype(float) - samples).mean(axis=0)
        labels = p_b < theta
        for _ in range(passes):
            p_f = foreground_density(frame, labels)
            labels = p_b < theta * p_f
        for _ in range(passes):
            lean = ndimage.correlate(np.where(labels, 1, -1), ring, mode="constant")
            labels = p_b < theta * p_f * np.exp(lean / gamma)
        masks[time] = labels
        held = labels if feedback is None else feedback[time]
        samples = np.where(held, samples, np.concatenate([samples[1:], frame[None]]))
    return masks
