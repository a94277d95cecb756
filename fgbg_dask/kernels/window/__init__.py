"""The default background model: a kernel density over samples from before and after the frame.

`grids` and `light` measure the whole frame on a coarse grid, `scene` and `clock` decide which parts
of the samples are background, `fit` builds each pixel's density and `score` evaluates it.
"""
