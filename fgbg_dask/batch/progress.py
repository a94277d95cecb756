"""Progress on standard error: a bar on a terminal, and a plain line now and then otherwise."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_SECONDS = 10.0


@contextmanager
def progress(label: str, total: int, unit: str, *, show: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of units that are done."""
    if not (show and total):
        yield lambda count: None
    elif sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit=f" {unit}", smoothing=0.05, leave=False) as bar:
            yield bar.update
    else:
        yield _lines(label, total, unit)


def _lines(label: str, total: int, unit: str) -> Callable[[int], None]:
    started = printed = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, printed
        done, now = done + count, time.monotonic()
        # Lines thin out as a job goes on, so a night's log stays short.
        if done and now - printed > max(LINE_SECONDS, (now - started) / 10):
            printed, rate = now, done / (now - started)
            left = clock_time((total - done) / rate)
            line = f"{label}: {done:,} of {total:,} {unit}, {rate:,.0f} a second, {left} left"
            print(line, file=sys.stderr, flush=True)

    return advance


def clock_time(seconds: float) -> str:
    """Hours, minutes and seconds, as in 26:03:09."""
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def counted(count: int, noun: str) -> str:
    """As in 1 day, or 1,000 days."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
