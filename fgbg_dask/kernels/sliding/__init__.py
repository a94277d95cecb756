"""The kernel density over each pixel's N most recent samples (equation 1).

`ring` keeps the samples and bounds the density, `stakes` finds the few pixels whose labels need
more than a bound, and `density` gives those their evidence.

Each row of each channel is cut into groups of `LANES` pixels. Values are flat arrays over all
groups, and flags are one word for each group.
"""
