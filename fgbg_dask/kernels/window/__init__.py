"""The default background model: a kernel density over samples from before and after the frame.

`grids`, `light` and `states` measure the whole frame's light on a coarse grid. `scene` and `clock`
decide which parts of the samples are background. `fit` builds each pixel's density from those, and
`score` evaluates it.
"""
