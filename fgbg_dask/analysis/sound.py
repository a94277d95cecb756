"""The sound of source files, as samples that line up with their frames."""

from contextlib import suppress

import av
import numpy as np

from fgbg_dask.video.sources import open_source

RATE = 48_000
_DRIFT_SAMPLES = RATE // 20


def read_sound(url: str, start_seconds: float, out: np.ndarray) -> bool:
    """Fill `out` (samples, 2) int16 from a time in the video. Says whether there was any sound.

    Damaged sound leaves silence, since the pictures are still worth having.
    """
    heard = False
    with suppress(av.FFmpegError), open_source(url) as file, av.open(file, "r") as container:
        if not container.streams.audio:
            return False
        video = container.streams.video[0]
        start_seconds += float((video.start_time or 0) * (video.time_base or 0))
        if start_seconds > 10:  # a seek can land late, so aim early
            container.seek(int((start_seconds - 10) * av.time_base))
        resampler = av.AudioResampler("s16", "stereo", RATE)
        place = None
        for frame in container.decode(audio=0):
            stamped = round(((frame.time or 0) - start_seconds) * RATE)
            # Timestamps jitter, and following each would click.
            if place is None or (frame.time and abs(stamped - place) > _DRIFT_SAMPLES):
                place = stamped
            if place >= len(out):
                break
            for converted in resampler.resample(frame):
                samples = converted.to_ndarray().reshape(-1, 2)
                first, stop = max(place, 0), min(place + len(samples), len(out))
                if first < stop:
                    out[first:stop], heard = samples[first - place : stop - place], True
                place += len(samples)
    return heard
