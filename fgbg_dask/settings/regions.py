"""Parts of the picture that are ignored or named, and the ways to spell one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.base import Validated

SPELLINGS = "X,Y,W,H for a rectangle, three or more X,Y corners for a polygon, or a mask image"
_NUMBERS = re.compile(r"[-+\d.,;\s()\[\]]*")
_RUNS = re.compile(r"mask:\d+(,\d+){3,}")


@dataclass(frozen=True, repr=False)
class Region:
    """A shape in the pixels of the upright source, from its top left corner.

    `numbers` is X, Y, W, H for a rectangle and the corners' X, Y in turn for a polygon. For a mask
    it is the width, the height, and the lengths of the runs of pixels that lie outside and inside
    by turns, so a region never depends on the file that it came from.
    """

    kind: Literal["rectangle", "polygon", "mask"]
    numbers: tuple[int, ...]
    name: str = field(default="", compare=False)

    @property
    def spelling(self) -> str:
        """The shape as text that `parse_region` reads."""
        return "mask:" * (self.kind == "mask") + ",".join(map(str, self.numbers))

    @property
    def label(self) -> str:
        """What to call the region in tables and messages."""
        return self.name or ("mask" if self.kind == "mask" else self.spelling)

    def __repr__(self) -> str:
        return f"Region({self.label!r})"


def parse_regions(value: Any, folder: Path = Path()) -> tuple[Region, ...]:
    """One region, a list of them, or a mapping from names. Mask images are found from `folder`."""
    if isinstance(value, Mapping):
        return tuple(
            replace(parse_region(shape, folder), name=str(name)) for name, shape in value.items()
        )
    if isinstance(value, list | tuple) and not _is_one_shape(value):
        return tuple(parse_region(shape, folder) for shape in value)
    return (parse_region(value, folder),)


def parse_region(value: Any, folder: Path = Path()) -> Region:
    """A region from `[NAME=]SHAPE` text, a list of numbers or corners, or an image's path."""
    if isinstance(value, Region):
        return value
    if isinstance(value, PathLike):
        return _read_mask(folder / value)
    if isinstance(value, list | tuple) and _is_one_shape(value):
        return _from_numbers(" ".join(_spell(part) for part in value))
    if not isinstance(value, str):
        raise SettingsError(f"{value!r} is not a region. Give {SPELLINGS}.")
    name, _, shape = (part.strip() for part in value.rpartition("="))
    if _RUNS.fullmatch(shape):
        return Region("mask", tuple(map(int, shape.removeprefix("mask:").split(","))), name)
    if _NUMBERS.fullmatch(shape):
        return replace(_from_numbers(shape), name=name)
    if "=" not in value or (folder / value).is_file():
        return _read_mask(folder / Path(value).expanduser())
    name, _, shape = (part.strip() for part in value.partition("="))
    return replace(_read_mask(folder / Path(shape).expanduser()), name=name)


def _is_one_shape(parts: list[Any] | tuple[Any, ...]) -> bool:
    """Whether this is a list of numbers or of corners, rather than a list of regions."""
    return bool(parts) and (
        all(isinstance(part, Real) for part in parts)
        or all(isinstance(part, list | tuple) and len(part) == 2 for part in parts)
    )


def _spell(part: Any) -> str:
    return str(part) if isinstance(part, Real) else f"{part[0]},{part[1]}"


def _from_numbers(text: str) -> Region:
    words = re.findall(r"[^,;\s()\[\]]+", text)
    if not all(re.fullmatch(r"[-+]?\d{1,9}(\.0*)?", word) for word in words):
        raise SettingsError(f"the region {text!r} must be given in whole pixels.")
    numbers = tuple(int(float(word)) for word in words)
    two_corners = re.fullmatch(r"[^,\s]+,[^,\s]+\s+[^,\s]+,[^,\s]+", text)
    if len(numbers) == 4 and not two_corners:
        if min(numbers[2:]) <= 0:
            raise SettingsError(f"the region {text!r} needs a width and a height above zero.")
        return Region("rectangle", numbers)
    if len(numbers) < 6 or len(numbers) % 2:
        raise SettingsError(f"{text!r} is not a region. Give {SPELLINGS}.")
    return Region("polygon", numbers)


def _read_mask(path: Path) -> Region:
    """The painted part of an image with transparency, or else its brighter part."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(path) as image:
            levels = np.asarray(image.convert("RGBA"))[..., 3]
            if levels.min() == levels.max():
                levels = np.asarray(image.convert("F"))
    except FileNotFoundError:
        raise SettingsError(
            f"{str(path)!r} is neither a region nor a file. Give {SPELLINGS}."
        ) from None
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SettingsError(f"the mask image {path} cannot be read: {error}") from None
    inside = levels > levels.max() / 2
    if not inside.any():
        raise SettingsError(f"the mask image {path} is all black. Paint the region white.")
    changes = np.flatnonzero(np.diff(inside.ravel(), prepend=False))
    runs = np.diff(changes, prepend=0, append=inside.size)
    return Region("mask", (*inside.shape[::-1], *runs.tolist()), path.stem)


class Regions(Validated):
    """The regions that change the masks. A store records their shapes, not their names."""

    ignore: Annotated[
        tuple[Region, ...],
        PlainValidator(lambda value: parse_regions(value)),
        PlainSerializer(lambda regions: [region.spelling for region in regions]),
    ] = Field((), description=f"Leave a region out of the test: {SPELLINGS}.")
