"""The default settings on each kind of footage that the docs say they handle."""

import numpy as np
import pytest
import twins
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from fgbg_dask import detect

SHAPE = (120, 160)
ROWS, COLUMNS = np.mgrid[: SHAPE[0], : SHAPE[1]][..., None] / 160
LAMP = np.exp(-((COLUMNS - 0.3) ** 2 + (ROWS - 0.3) ** 2) / 0.06)
OTHER_VIEW = twins.street(1, SHAPE, seed=5, size=0, noise=0)[0][0, ..., :1]

LIGHTS = {
    "drift": lambda t, frame: frame * (0.7 + t / 400),
    "exposure": lambda t, frame: frame * (1 + 0.25 * np.sin(t / 12)),
    "step": lambda t, frame: frame * (1.5 if t >= 100 else 1),
    "lamp": lambda t, frame: frame * (1 + 0.8 * LAMP * (t >= 100)),
    "infrared": lambda t, frame: frame if t < 100 else frame[..., 1:2] / 2 + 1.5 * OTHER_VIEW - 90,
    "cloud": lambda t, frame: frame * (1 - 0.3 * np.exp(-((COLUMNS - t / 120 + 0.3) ** 2) / 0.15)),
    "pulsing": lambda t, frame: frame + 5 * (t % 25 == 0),
}


def empty(frames=200, shape=SHAPE, **options):
    return twins.street(frames, shape, size=0, **options)[0]


def cross(frames, times, size=20, colour=(215, 190, 170)):
    """Draw a square that crosses during `times`, and return where it is."""
    truth = np.zeros(frames.shape[:3], bool)
    top = frames.shape[1] // 2
    for time, x in zip(times, np.linspace(0, frames.shape[2] - size, len(times)), strict=True):
        truth[time, top : top + size, int(x) : int(x) + size] = True
    frames[truth] = colour if frames.ndim == 4 else colour[0]
    return truth


@pytest.mark.parametrize("name", LIGHTS)
def test_changing_light_is_not_motion_and_does_not_hide_it(name):
    frames = empty()
    truth = cross(frames, range(70, 130))
    for time, frame in enumerate(frames):
        frame[:] = LIGHTS[name](time, frame.astype(float)).clip(0, 255)
    result = detect(frames).compute()
    assert not result.mask[~truth.any(axis=(1, 2))].any()
    assert twins.f_measure(result.mask, truth) > 0.9
    if name in ("step", "lamp", "infrared"):
        flagged = np.flatnonzero(result.lighting_change)
        assert flagged[0] == 100
        assert flagged[-1] < 106


def test_steady_light_is_not_flagged_when_a_large_object_passes():
    frames = empty()
    truth = cross(frames, range(70, 130), size=60)
    result = detect(frames).compute()
    assert not result.lighting_change.any()
    assert twins.f_measure(result.mask, truth) > 0.98


@pytest.mark.parametrize("stay", [slice(0, 140), slice(30, 170), slice(60, 200)])
def test_a_thing_that_stops_for_most_of_the_clip_stays_and_leaves_no_ghost(stay):
    frames = empty()
    truth = np.zeros(frames.shape[:3], bool)
    truth[stay, 40:80, 60:90] = True
    frames[truth] = (30, 40, 60)
    assert twins.f_measure(detect(frames).mask, truth) > 0.98


def test_a_stop_of_a_minute_stays_foreground_across_blocks():
    frames = empty(600)
    truth = np.zeros(frames.shape[:3], bool)
    truth[270:390, 40:80, 60:90] = True
    frames[truth] = (30, 40, 60)
    assert twins.f_measure(detect(frames, fps=2).mask, truth) > 0.98


def test_a_slow_object_that_hides_each_place_most_of_the_time_is_found():
    frames = empty()
    truth = np.zeros(frames.shape[:3], bool)
    for time in range(200):
        truth[time, 40:70, 20 + time // 5 : 50 + time // 5] = True
    frames[truth] = 200
    assert twins.f_measure(detect(frames).mask, truth) > 0.8


@pytest.mark.parametrize(("contrast", "scale"), [(22, 1), (-26, 1), (12, 0.5)])
def test_a_faint_object_is_solid(contrast, scale):
    frames = np.random.default_rng(0).normal(128, 1.5, (100, *SHAPE)).round().astype(np.uint8)
    truth = cross(frames, range(20, 80), colour=[128 + contrast])
    assert twins.f_measure(detect(frames, bandwidth_scale=scale).mask, truth) > 0.95


def test_a_covered_lens_is_foreground():
    frames = empty()
    frames[90:110] = (60, 50, 40)
    fraction = detect(frames).foreground_fraction.values
    assert (fraction[90:110] > 0.5).all()
    assert not fraction[:90].any()


def test_a_knock_to_the_camera_is_not_lasting_motion():
    frames = empty(200, (240, 320))
    frames[80:] = np.roll(frames[80:], 3, axis=2)
    assert not detect(frames).mask.any()


def test_a_burnt_in_clock_is_not_activity():
    frames, font = empty(300, (360, 480)), ImageFont.load_default(26)
    for time, frame in enumerate(frames):
        picture, seconds = Image.fromarray(frame), 48 + time // 10
        text = f"2025-03-01 12:{9 + seconds // 60:02}:{seconds % 60:02}"
        ImageDraw.Draw(picture).text((10, 8), text, "white", font, stroke_width=1)
        frame[:] = picture
    truth = cross(frames, range(100, 150))
    mask = detect(frames, fps=10).mask.values
    assert not mask[:, :60].any()
    assert twins.f_measure(mask, truth) > 0.95


@pytest.mark.parametrize("noise", [2, 5])
def test_an_object_of_six_pixels_survives_at_720p(noise):
    frames = empty(24, (720, 1280), colour=False, noise=noise)
    truth = cross(frames, range(24), size=6)
    mask = detect(frames).mask.values
    assert (mask & truth).any(axis=(1, 2)).all()
    assert twins.f_measure(mask, truth) > 0.85


def test_swaying_leaves_are_background():
    rng = np.random.default_rng(0)
    leaves = ndimage.gaussian_filter(rng.normal(size=(150, 190)), 2) > 0
    leaves = np.where(leaves[..., None], (40, 90, 30), (150, 180, 120))
    shifts = np.rint(15 + 4 * np.sin(np.arange(200)[:, None] / [3.1, 4.7])).astype(int)
    frames = np.stack([leaves[y : y + 120, x : x + 160] for y, x in shifts])
    frames = (frames + rng.normal(0, 2, frames.shape)).astype(np.uint8)
    truth = cross(frames, range(70, 130), size=32, colour=(200, 60, 60))
    mask = detect(frames).mask.values
    assert not mask[~truth.any(axis=(1, 2))].any()
    assert twins.f_measure(mask, truth) > 0.9


@pytest.mark.parametrize(("count", "fps"), [(3, 1), (6, 1), (30, 1 / 60), (200, 1)])
def test_short_clips_and_time_lapses(count, fps):
    frames = empty(count)
    truth = cross(frames, range(0, count, max(1, count // 6)))
    assert twins.f_measure(detect(frames, fps=fps).mask, truth) > 0.95


def test_frozen_frames_hide_nothing_and_show_nothing():
    frames = empty()
    truth = cross(frames, range(150, 190))
    frames[20:140] = frames[20]
    assert twins.f_measure(detect(frames).mask, truth) > 0.98


def test_the_same_scene_at_two_sizes_gives_the_same_answer():
    large = empty(30, (1080, 1440), colour=False)
    cross(large, range(30), size=90)
    small = large.reshape(30, 360, 3, 480, 3).mean(axis=(2, 4)).astype(np.uint8)
    assert twins.f_measure(detect(small).mask, detect(large).mask.values[:, 1::3, 1::3]) > 0.95
