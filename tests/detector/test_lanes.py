import operator

import numba
import numpy as np
import pytest

from fgbg_dask.kernels import lanes
from fgbg_dask.kernels.lanes import load, store

COUNT = 64


def values(dtype, seed=0):
    return np.random.default_rng(seed).integers(-(2**31), 2**31, COUNT).astype(dtype)


def through_lanes(function, dtype, *arrays, count=COUNT):
    """`function` of the lanes of two arrays."""
    function, out = numba.njit(function), np.zeros(count, dtype)
    numba.njit(lambda a, b, out: store(out, 0, function(load(a, 0, COUNT), load(b, 0, COUNT))))(
        arrays[0], arrays[-1], out
    )
    return out


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_arithmetic_and_comparisons_are_numpys(dtype):
    def work(a, b):
        return lanes.where((a < b) ^ (a >= 7), max(a * 3, b) - a, min(5 + a, b))

    a, b = values(dtype), values(dtype, 1)
    expected = np.where((a < b) ^ (a >= 7), np.maximum(a * 3, b) - a, np.minimum(5 + a, b))
    np.testing.assert_array_equal(through_lanes(work, dtype, a, b), expected)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_a_shift_keeps_the_sign_of_signed_lanes_only(dtype):
    def work(a, b):
        return a >> 3 | b << 12 & a

    a, b = values(dtype), values(dtype, 1)
    np.testing.assert_array_equal(through_lanes(work, dtype, a, b), work(a, b))


@pytest.mark.parametrize(
    "kinds", ["u1 i2", "i2 i4", "i4 u1", "i2 u2", "u4 f4", "i2 f8", "f8 i4", "f8 f4", "f4 f8"]
)
def test_cast_is_astype(kinds):
    old, new = (np.dtype(kind).type for kind in kinds.split())
    cast = through_lanes(lambda a, _: lanes.cast(a, new), new, values(old))
    np.testing.assert_array_equal(cast, values(old).astype(new))


@pytest.mark.parametrize(
    ("fold", "ufunc"),
    [
        (lanes.fold_min, np.minimum),
        (lanes.fold_or, np.bitwise_or),
        (lanes.fold_sum, np.add),
    ],
)
def test_a_fold_reduces_columns(fold, ufunc):
    a = values(np.int16) & values(np.int16, 1) & values(np.int16, 2)
    folded = through_lanes(lambda a, _: fold(a, 4), np.int16, a, count=4)
    np.testing.assert_array_equal(folded, ufunc.reduce(a.reshape(-1, 4), dtype=np.int16))


def test_lanes_are_joined_shuffled_and_viewed():
    a, b, places = values(np.uint16), values(np.uint16, 1), np.arange(128)[::-4]
    pick = lanes.shuffle(places)
    out = through_lanes(
        lambda a, b: lanes.view_as(pick(lanes.join(a, b)), np.uint8), np.uint8, a, b
    )
    np.testing.assert_array_equal(out, np.r_[a, b][places].view(np.uint8))


def test_booleans_become_bits_and_back():
    @numba.njit
    def work(flags, out):
        word = lanes.bits(load(flags, 0, 64) > 0)
        store(out, 0, lanes.cast(lanes.unbits(word), np.uint8))
        return word, lanes.lowest_bit(word)

    flags, out = np.isin(np.arange(64), [5, 63]).view(np.uint8), np.empty(64, np.uint8)
    assert work(flags, out) == (2**5 + 2**63, 5)
    np.testing.assert_array_equal(out, flags)


def test_access_inside_a_row_leaves_all_around_it_alone():
    @numba.njit
    def work(rows, start, seen):
        store(seen, 0, lanes.load_inside(rows, (1, start), 8))
        lanes.store_inside(rows, (1, start), lanes.fill(np.int16(-1), 8))

    for start in range(-9, 12):
        whole, seen = np.arange(1, 91, dtype=np.int16).reshape(3, 30), np.empty(8, np.int16)
        expected, inside = whole.copy(), slice(max(start, 0), max(start + 8, 0))
        work(whole[:, 10:20], start, seen)
        np.testing.assert_array_equal(seen, np.pad(expected[1, 10:20], 10)[start + 10 :][:8])
        expected[1, 10:20][inside] = -1
        np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("at", [(0, 3), (0, -1), (2, 0)])
def test_numbas_bounds_check_covers_lanes(at, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    first, rows = numba.njit(lambda rows, at: load(rows, at, 8)[0]), np.ones((4, 10))[1:3]
    assert first(rows, (1, 2)) == 1
    with pytest.raises(IndexError):
        first(rows, at)
    with pytest.raises(IndexError, match="contiguous"):
        first(np.ones((2, 20))[:, ::2], (0, 0))


def test_lanes_of_two_types_do_not_mix():
    with pytest.raises(numba.TypingError):
        through_lanes(lambda a, b: operator.add(a, b), np.uint8, values("u1"), values("i1"))


def test_sizes_of_differences_and_upper_halves_of_products():
    a, b = values(np.uint16), values(np.uint16, 1)
    apart = through_lanes(lambda a, b: lanes.apart(a, b), np.uint16, a, b)
    upper = through_lanes(lambda a, b: lanes.high_product(a, b), np.uint16, a, b)
    size = through_lanes(lambda a, _: abs(a), np.int16, a.view(np.int16))
    np.testing.assert_array_equal(apart, np.abs(a.astype(int) - b))
    np.testing.assert_array_equal(upper, a.astype(int) * b >> 16)
    np.testing.assert_array_equal(size, np.abs(a.view(np.int16)))
