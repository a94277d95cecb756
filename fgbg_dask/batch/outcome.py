"""What a run did, for people and for the run report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgbg_dask.batch.progress import clock_time, counted
from fgbg_dask.store.location import Location

if TYPE_CHECKING:
    import xarray

    from fgbg_dask.batch.split import Estimate

MOST_LISTED = 20
_UNANALYSED = ("pending", "damaged", "too_short")


@dataclass
class Outcome:
    """`frames` counts the whole store's frames by status, and `processed` those of this run.

    `problems` says, by file, why footage is not analysed. `waiting` names files that are still
    being written. A dry run has an `estimate`, and a store of a batch that failed has an `error`.
    """

    location: Location
    kind: str = "result"
    frames: dict[str, int] = field(default_factory=dict)
    processed: int = 0
    seconds: float = 0.0
    problems: dict[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    estimate: "Estimate | None" = None
    error: str | None = None

    @property
    def store(self) -> str:
        """The store's path or URL, without credentials."""
        return str(self.location)

    @property
    def exit_status(self) -> int:
        """0 if all footage is analysed, 1 after an error, and 3 if some is not."""
        if self.error:
            return 1
        if self.estimate:
            return 0
        no_store = bool(self.waiting) and not self.frames
        return 3 if self.problems or no_store or any(map(self.frames.get, _UNANALYSED)) else 0

    @property
    def is_news(self) -> bool:
        """Whether anything was done, is to be done, or is wrong."""
        return bool(self.processed or self.exit_status or (self.estimate and self.estimate.frames))

    def open(self) -> "xarray.Dataset":
        """The store as a lazy Dataset."""
        from fgbg_dask.store.opening import open_result

        import_module("fgbg_dask.analysis.accessor")  # Registers `.fgbg`.
        return open_result(self.location.url, self.kind)

    def as_dict(self) -> dict[str, Any]:
        """The outcome in plain types, for JSON."""
        values = {"store": self.store, "exit_status": self.exit_status} | vars(self)
        del values["location"], values["kind"]
        return values | {"estimate": self.estimate and vars(self.estimate)}

    def __str__(self) -> str:
        return "\n".join([f"{self.store}: {self._headline()}", *notes(self.problems, self.waiting)])

    def _headline(self) -> str:
        if self.error:
            return f"failed: {self.error}"
        if self.estimate:
            return estimate_text([self.estimate])
        if not self.frames:
            return "not written, as there is no footage for it yet."
        good = "analysed" if self.kind == "result" else "stored"
        counts = ", ".join(
            f"{count:,} {good if status == 'analysed' else status.replace('_', ' ')}"
            for status, count in self.frames.items()
            if count
        )
        done = "Nothing new."
        if self.processed:
            done = (
                f"This run did {self.processed:,} in {self.seconds:.1f} s "
                f"({self.processed / self.seconds:,.0f} a second)."
            )
        return f"{counted(sum(self.frames.values()), 'frame')}, {counts}. {done}"


def estimate_text(estimates: Sequence["Estimate"]) -> str:
    """What a dry run says of these jobs together."""
    frames, seconds, disk = (
        sum(getattr(estimate, name) for estimate in estimates)
        for name in ("frames", "cpu_seconds", "disk_bytes")
    )
    if not frames:
        return "nothing to do."
    memory = max(estimate.worker_bytes for estimate in estimates)
    return (
        f"{counted(frames, 'frame')} to do: about {clock_time(max(1, seconds))} on one core, "
        f"up to {size_text(disk)} of disk, and {size_text(memory)} of memory for each worker."
    )


def notes(problems: dict[str, str], waiting: list[str]) -> list[str]:
    """A line for each file that has a problem or waits, up to a screenful."""
    lines = [f"  {name}: {reason}" for name, reason in list(problems.items())[:MOST_LISTED]]
    if len(problems) > MOST_LISTED:
        lines.append(f"  ... and {len(problems) - MOST_LISTED:,} more files with problems")
    return lines + [
        f"  {name}: still being written, so it waits for the next run" for name in waiting
    ]


def size_text(size: float) -> str:
    """Bytes in decimal units, as `--memory-limit` takes them."""
    power = min(4, (len(str(int(size))) - 1) // 3)
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
