"""Short rows of numbers that a kernel holds in registers, and works on all at once.

Numba vectorises only long, plain loops. `Lanes` are for the rest: their dtype and count are known
when compiling, and LLVM fits them to whatever registers the processor has. Operators, `abs`, `min`
and `max` work lane by lane as in NumPy, except that nothing is promoted: both sides have one type,
and a plain number takes that of the lanes. Integers wrap around. `lanes[i]` is a plain number.

All of this exists only inside kernels. A count is a power of two, given as a number or as the name
of a global one.
"""

from fgbg_dask.kernels.lanes.arithmetic import (
    apart,
    bits,
    cast,
    count_bits,
    fill,
    fold_min,
    fold_or,
    fold_sum,
    high_product,
    join,
    lowest_bit,
    shuffle,
    unbits,
    view_as,
    where,
)
from fgbg_dask.kernels.lanes.base import Lanes
from fgbg_dask.kernels.lanes.memory import load, load_inside, prefetch, store, store_inside

__all__ = [
    "Lanes",
    "apart",
    "bits",
    "cast",
    "count_bits",
    "fill",
    "fold_min",
    "fold_or",
    "fold_sum",
    "high_product",
    "join",
    "load",
    "load_inside",
    "lowest_bit",
    "prefetch",
    "shuffle",
    "store",
    "store_inside",
    "unbits",
    "view_as",
    "where",
]
