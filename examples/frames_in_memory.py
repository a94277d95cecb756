"""Detect motion in a NumPy array, with no video file and no store."""

import numpy as np

import fgbg_dask

frames = np.random.default_rng(0).normal(110, 3, (150, 120, 160)).astype(np.uint8)
for step, frame in enumerate(frames[50:100]):
    frame[50:70, 3 * step : 3 * step + 12] = 200

result = fgbg_dask.detect(frames, fps=25).compute()
print(result.fgbg.events()[["start_frame", "end_frame", "x", "y", "width", "height"]])
print(result.fgbg.objects().head()[["frame", "area", "x", "y"]])
