import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from PIL import Image

from fgbg_dask.errors import SettingsError
from fgbg_dask.regions import ignored_pixels, rasterise
from fgbg_dask.settings import Settings
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.settings.regions import parse_region, parse_regions

SHAPE = (20, 30)


@pytest.fixture
def painted():
    inside = np.zeros(SHAPE, bool)
    inside[0, 0] = inside[4:9, 10:30] = True
    return inside


@pytest.mark.parametrize(
    "spelling",
    [
        "2,3,10,5",
        " 2, 3, 10, 5 ",
        "2 3 10 5",
        "(2, 3, 10.0, 5)",
        "gate=2,3,10,5",
        "2,3 12,3 12,8 2,8",
        [2, 3, 10, 5],
        [[2, 3], [12, 3], [12, 8], [2, 8]],
        [(2, 3, 10, 5)],
        {"gate": [2, 3, 10, 5]},
    ],
)
def test_every_spelling_of_a_rectangle_covers_the_same_pixels(spelling):
    expected = np.zeros(SHAPE, bool)
    expected[3:8, 2:12] = True
    [region] = parse_regions(spelling)
    assert (rasterise(region, SHAPE) == expected).all()


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 20)), min_size=3, max_size=7))
def test_polygons_hold_the_pixels_whose_centres_are_inside(points):
    ys, xs = np.indices(SHAPE) + 0.5
    outline = Outline([*points, points[0]], closed=True)
    expected = outline.contains_points(np.c_[xs.ravel() + 1e-6, ys.ravel()]).reshape(SHAPE)
    if expected.any():
        assert (rasterise(parse_region(points), SHAPE) == expected).all()


def test_regions_stay_in_source_pixels_when_the_masks_are_smaller():
    inside = rasterise(parse_region("10,4,8,6"), SHAPE, (10, 15))
    assert inside[2:5, 5:9].all()
    assert inside.sum() == 12


@pytest.mark.parametrize("kind", ["white", "ones", "colour", "transparent", "16-bit"])
def test_a_mask_image_outlives_its_file(tmp_path, painted, kind):
    levels = painted.astype(np.uint8)
    pixels = {
        "white": levels * 255,
        "ones": levels,
        "colour": levels[..., None] * np.uint8([255, 0, 0]),
        "transparent": levels[..., None] * np.uint8([0, 0, 0, 200]),
        "16-bit": levels * np.uint16(40_000),
    }
    Image.fromarray(pixels[kind]).save(path := tmp_path / "allée a=1.png")
    chosen = Settings(ignore=str(path))
    path.unlink()
    recorded = Settings(**chosen.model_dump(mode="json"))
    assert recorded == chosen
    assert (ignored_pixels(recorded.ignore, SHAPE) == painted).all()


def test_a_mask_image_is_named_after_its_file_and_found_from_a_folder(tmp_path, painted):
    Image.fromarray(painted).save(tmp_path / "drive.png")
    regions = parse_regions(["drive.png", "gate = drive.png"], tmp_path)
    assert [region.label for region in regions] == ["drive", "gate"]
    with pytest.raises(SettingsError, match=r"'drive' is 30x20, and the frame is 30x30"):
        rasterise(regions[0], (30, 30))


def test_renaming_an_ignored_region_does_not_change_the_settings():
    one, other = Settings(ignore="clock=0,0,5,5"), Settings(ignore=[[0, 0, 5, 5]])
    assert one.model_dump() == other.model_dump()


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("1,2,3", "not a region"),
        ("", "not a region"),
        ("1,2 9,9", "not a region"),
        (7, "not a region"),
        ("1,2,0,4", "above zero"),
        ("0.1,0.1,0.5,0.5", "whole pixels"),
        ("nowhere.png", "neither a region nor a file"),
        (__file__, "cannot be read"),
        ("gate=25,0,10,10", "'gate' reaches outside the frame, which is 30 pixels wide"),
        ("-1,0,10,10", "outside the frame"),
        ("0,0 5,0 9,0", "covers no pixel"),
        ("0,0,30,20", "whole frame"),
    ],
)
def test_a_bad_region_is_explained(spelling, message):
    with pytest.raises(SettingsError, match=message):
        ignored_pixels(parse_regions(spelling), SHAPE)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"min_aera": 5}, "Did you mean 'min_area'"),
        ({"min_area": "0.01"}, "share of the frame"),
        ({"merge_gap": -1}, "merge_gap"),
        ({"zones": ["a=0,0,1,1", "a=1,1,1,1"]}, "2 zones are called 'a'"),
    ],
)
def test_a_bad_event_setting_is_explained(values, message):
    with pytest.raises(SettingsError, match=message):
        EventSettings(**values)
