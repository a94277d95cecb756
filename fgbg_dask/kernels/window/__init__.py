"""The default background model: a kernel density over samples from before and after the frame.

`grids`, `light` and `states` measure the whole frame's light on a coarse grid. `scene` and `clock`
decide which parts of the samples are background, `cleaning` overwrites the others, and `fit` builds
each pixel's density. `score` evaluates it: `quiet` rules out most pixels, `excess` compares the
rest with their samples, and `shadow` excuses some of those.
"""
