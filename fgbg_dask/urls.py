"""Paths and URLs, as workers need them and as they may be shown or stored."""

import os
import re
from pathlib import Path

_SECRETS = re.compile(r"(?<=://)[^/\s:@]*(:[^\s@]*)?@|(://[^\s?]*)\?[^\s'\"]*")


def is_remote(url: str) -> bool:
    return "://" in url


def absolute(url: str | os.PathLike[str]) -> str:
    """A spelling that means the same to a worker with another working directory."""
    text = os.fspath(url).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else str(Path(text).expanduser().absolute())


def public(text: object) -> str:
    """A message without the user, password and query of any URL in it. It may cut too much."""
    return _SECRETS.sub(r"\2", str(text))


def public_url(url: str) -> str:
    """`url` without its password or signed query, and with its whole path: a file's identity."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url) if is_remote(url) else url
