"""Find the footage among the inputs, and fingerprint it without decoding anything."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from natsort import natsort_keygen, ns

from fgbg_dask.errors import InputError
from fgbg_dask.urls import absolute, is_remote, public_url

VIDEO_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in re.findall(
        r"\w+",
        "mp4 m4v mov qt 3gp 3g2 mkv webm avi tlv divx ts mts m2ts m2t mpg mpeg m2v vob mod tod "
        "flv f4v wmv asf ogv mxf nut y4m dv dav 264 h264 avc 265 h265 hevc ivf mjpg mjpeg",
    )
)
IMAGE_SUFFIXES = tuple(
    f".{suffix}" for suffix in re.findall(r"\w+", "png jpg jpeg bmp tif tiff webp pgm ppm pnm jp2")
)
# Hidden files, what file servers and desktops leave behind, thumbnails, our stores and the demo.
_PASSED_OVER = re.compile(
    r"(^|/)([.@]|[#$]recycle|lost\+found/)|\.zarr/|(^|/)fgbg-demo/"
    r"|(^|/)thumb(nail)?s?/|(?<![a-z])thumb(nail)?([-_]?\d*\.\w+$|[-_][^/]*\.(jpe?g|png)$)",
    re.I,
)
OUTPUT_MARK = "Output of fgbg-dask"
"""The clips and pictures that we write say this near their start, and so are not footage."""
_FINGERPRINT_BYTES = 4096
_Listing = dict[str, tuple[int, str]]  # Size and digest by URL.
_natural = natsort_keygen(alg=ns.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One video or picture. It is the same file as long as name, size and digest are the same."""

    name: str
    url: str
    size: int
    digest: str

    @property
    def is_image(self) -> bool:
        return is_image(self.name)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def name_order(name: str) -> Any:
    """The sort key that puts 2 before 10, whatever the letter case."""
    return _natural(posixpath.splitext(name)[0]), name


def open_source(url: str) -> BinaryIO:
    if not is_remote(url):
        return Path(url).open("rb")
    with _remote(url) as (filesystem, path):
        return filesystem.open(path, "rb", block_size=1 << 22)


def find_sources(inputs: Sequence[str | os.PathLike[str]]) -> list[Source]:
    """The footage in `inputs`, in natural order, named from the folder that holds it all."""
    if not inputs:
        raise InputError("no input was given. Name a video, or a folder of videos or images.")
    files: dict[str, tuple[int, str]] = {}
    folders = []
    for given in inputs:
        url = _normal(absolute(given))
        try:
            folder, found = _list_remote(url) if is_remote(url) else _list_local(url)
        except FileNotFoundError:
            raise InputError(f"{public_url(os.fspath(given))} does not exist.") from None
        except OSError as error:
            raise InputError(f"{public_url(url)} cannot be read: {error}") from None
        if not found:
            raise InputError(
                f"{public_url(url)} holds no videos or images. A video with an unusual suffix, "
                "or one that fgbg wrote, is read if you name the file itself."
            )
        folders.append(folder.rstrip("/") + "/")
        files |= found
    root = os.path.commonprefix(folders).rfind("/") + 1  # noqa: RUF071  commonpath mangles URLs.
    sources = [Source(public_url(url)[root:], url, *content) for url, content in files.items()]
    return sorted(sources, key=lambda source: name_order(source.name))


def _normal(url: str) -> str:
    return url if is_remote(url) else Path(os.path.normpath(url)).as_posix()


@contextmanager
def _remote(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of `url`. Each back end's own errors become OSError."""
    from fsspec import url_to_fs

    try:
        yield url_to_fs(url)
    except FileNotFoundError:
        raise FileNotFoundError(f"{public_url(url)} does not exist") from None
    except Exception as error:
        raise OSError(public_url(str(error))) from None


def _footage(sizes: dict[str, int], folder: str) -> _Listing:
    """The videos among a folder's files or, if there are none, its pictures."""

    def look(name: str) -> tuple[str, int, str] | None:
        url, size = f"{folder}/{name}", sizes[name]
        ends = _read_ends(url, size)
        return None if ends and OUTPUT_MARK.encode() in ends else (url, size, _digest(ends))

    kept = [name for name in sizes if not _PASSED_OVER.search(name)]
    with ThreadPoolExecutor(32) as pool:
        for suffixes in (VIDEO_SUFFIXES, IMAGE_SUFFIXES):
            names = [name for name in kept if name.lower().endswith(suffixes)]
            looked = pool.map(look, names) if is_remote(folder) else map(look, names)
            if found := {url: (size, digest) for url, size, digest in filter(None, looked)}:
                return found
    return {}


def _list_local(url: str) -> tuple[str, _Listing]:
    path = Path(url)
    if path.is_dir():
        return url, _footage(dict(_walk(path, "", frozenset())), url)
    if path.exists() and not path.is_file():
        raise InputError(f"{url} is a pipe or a device. Save the footage to a file first.")
    size = path.stat().st_size
    return posixpath.dirname(url), {url: (size, fingerprint(url, size))}


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, int]]:
    """Names and sizes below `folder`, following links except those that lead back up."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            name = prefix + entry.name
            try:
                if entry.is_file():
                    yield name, entry.stat().st_size
                elif entry.is_dir() and not _PASSED_OVER.search(f"{name}/"):
                    yield from _walk(folder / entry.name, f"{name}/", above | {real})
            except FileNotFoundError:
                continue  # The recorder deleted it just now.


def _list_remote(url: str) -> tuple[str, _Listing]:
    with _remote(url) as (filesystem, path):
        filesystem.invalidate_cache()
        details = filesystem.info(path)
        if details["type"] == "file":
            size = details["size"]
            return posixpath.dirname(public_url(url)), {url: (size, fingerprint(url, size))}
        found = filesystem.find(path, detail=True)
    sizes = {name[len(path) :].lstrip("/"): info["size"] for name, info in found.items()}
    return public_url(url), _footage(sizes, url)


def fingerprint(url: str, size: int) -> str:
    """A hash of the ends of a file's first `size` bytes."""
    return _digest(_read_ends(url, size))


def _digest(ends: bytes | None) -> str:
    """Empty for a file that cannot be read, which indexing reports."""
    return "" if ends is None else hashlib.blake2b(ends, digest_size=12).hexdigest()


def _read_ends(url: str, size: int) -> bytes | None:
    length = min(size, _FINGERPRINT_BYTES)
    starts = (0, size - length) if size else ()
    try:
        if is_remote(url):
            with _remote(url) as (filesystem, path):
                return b"".join(filesystem.cat_file(path, start=n, end=n + length) for n in starts)
        with open(url, "rb", buffering=0) as file:  # noqa: PTH123  Path() would double the cost.
            head = file.read(length)
            file.seek(size - length)
            return head + file.read(length)
    except OSError:
        return None
