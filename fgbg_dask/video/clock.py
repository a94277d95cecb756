"""The time that a file's name and folders spell."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from fgbg_dask.errors import InputError
from fgbg_dask.urls import public_url
from fgbg_dask.video.sources import is_image

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CODES = {
    "Y": r"(?:19|20|21)\d\d",
    "y": r"\d\d",
    "m": r"0[1-9]|1[0-2]",
    "b": f"(?:{'|'.join(_MONTHS)})[a-z]*",
    "d": r"0[1-9]|[12]\d|3[01]",
    "j": r"\d{3}",
    "H": r"[01]\d|2[0-3]",
    "I": r"1[0-2]|0?[1-9]",
    "p": "[ap]m",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d",
    "f": r"\d{1,9}",
    "z": r"Z|[+-][01]\d:?[0-5]\d",
    "s": r"\d{9,10}",
}
_UNPADDED = {"m": r"1[0-2]|0?[1-9]", "d": r"3[01]|[12]\d|0?[1-9]", "H": r"2[0-3]|[01]?\d"}

# The spellings of recorders, as regular expressions with strftime's codes.
_DATE = r"(?<!\d)%Y[-_. /Y年]?(?:%m|%b)[-_. /M月]?%d[D日]?"
_FRACTION = r"(?:(?:[.,]|[-_]?(?=\d{3}(?!\d)))%f)?"
# A minus and four digits could be a counter or an end time, so only ISO 8601's form is a zone.
_ZONE = r"(?:[ _]?(?=Z|\+|-\d\d:|(?<=T\d{6})-\d\d[03]0|(?<=T\d\d.\d\d.\d\d)-\d\d[03]0)%z(?![a-z]))?"
_END = rf"(?:[ _\u202f]?%p(?![a-z]))?{_ZONE}(?!\d)"
_HOUR = r"(?P<H>[01]\d|2[0-3]|(?<!\d)\d(?=[.:]))"
_TIME = rf"{_HOUR}[-_.: h时]?%M[-_.: m分]?%S{_FRACTION}s?{_END}"
_THEN = r"(?:[-_ .,T@]{0,3}| at )"
_IN_ONE_NAME = (
    rf"{_DATE}{_THEN}{_TIME}",
    rf"(?<!\d)%d[-_. ]?%b[-_. ]?%Y{_THEN}{_TIME}",
    rf"%b[-_. ]?%d,?[-_. ]?%Y{_THEN}{_TIME}",
    rf"(?<!\d)%d\.%m\.%Y{_THEN}{_TIME}",
    rf"(?<!\d)(?P<one>[0-3]\d)[-_]?(?P<other>[0-3]\d)[-_]?%Y(?!\d){_THEN}{_TIME}",
    rf"(?<!\d)(?=[1-3])%y[-_]?%m[-_]?%d[-_ T]{_TIME}",
    rf"{_DATE}{_THEN}{_HOUR}[-_.:h]?%M{_END}",
    r"(?<![\da-z])(?=1[2-9])%s(?:\.?(?=\d{3})%f)?(?![\da-z])",
)
_BETWEEN = r"(?:[^/]*/)+?(?:[^/]*?[^\d/])??"
_ACROSS_FOLDERS = (
    rf"{_DATE}(?!\d){_BETWEEN}{_TIME}(?=[^/]*$)",
    rf"{_DATE}/%H[-_.:h/]?%M(?:/%S)?(?=\.\w+$)",
    rf"{_DATE}[-_ /T]?%H[hH]?/(?:[^/]*/)?%M(?:[-_.m]?%S)?(?!\d)(?=[^/]*$)",
    rf"{_DATE}{_THEN}{_TIME}",
)


@dataclass(frozen=True)
class NameTime:
    """`time` is naive unless the name gives its zone. `label` is the rest of the name."""

    time: datetime
    label: str


def read_name(name: str, url: str, pattern: str | None) -> NameTime | None:
    """The time in `name`. The folders above it, in `url`, can supply the date."""
    path = public_url(url) if url.endswith(name) else name
    name_start, file_start = len(path) - len(name), path.rfind("/") + 1
    for expression, start in _searches(pattern, file_start):
        for match in expression.finditer(path, start):
            if match.end() <= name_start and not pattern:
                continue
            if start == 0 and not pattern and _is_counter(match, path):
                continue
            with suppress(ValueError):  # Such as 31 February.
                rest = path[name_start : match.start()] + path[match.end() :]
                return NameTime(_time(match, name), rest if match.end() > file_start else "")
    return None


def _searches(pattern: str | None, file_start: int) -> list[tuple[re.Pattern[str], int]]:
    if pattern:
        return [(_from_strftime(pattern), start) for start in (file_start, 0)]
    searches = [(_compile(spelling), file_start) for spelling in _IN_ONE_NAME]
    return searches + [(_compile(spelling), 0) for spelling in _ACROSS_FOLDERS]


def _is_counter(match: re.Match[str], path: str) -> bool:
    """Plain digits in a picture's name, such as 000123, number the frames in a date's folder."""
    hour = match.start("H")
    in_file_name = hour > path.rfind("/") >= match.start()
    return in_file_name and path[hour : match.end()].isdigit() and is_image(path)


@lru_cache
def _compile(spelling: str) -> re.Pattern[str]:
    expression = re.sub("%(.)", lambda code: f"(?P<{code[1]}>{_CODES[code[1]]})", spelling)
    return re.compile(expression, re.I)


@lru_cache
def _from_strftime(pattern: str) -> re.Pattern[str]:
    text = re.escape(pattern).replace(r"\*", ".*?")
    text = re.sub("%([mdH])", lambda code: f"(?P<{code[1]}>{_UNPADDED[code[1]]})", text)
    return _compile(rf"(?<!\d){text}" if pattern.startswith("%") else text)


def _time(match: re.Match[str], name: str) -> datetime:
    parts = {code: text for code, text in match.groupdict().items() if text}
    number = {code: int(text) for code, text in parts.items() if text.isdigit()}
    fraction = timedelta(seconds=float(f"0.{parts.get('f', 0)}"))
    if "s" in parts:
        return datetime.fromtimestamp(number["s"], UTC) + fraction
    if "one" in parts:
        number["m"], number["d"] = sorted((number["one"], number["other"]))
        if 0 < number["m"] < number["d"] <= 12:
            raise InputError(
                f"the date in {name} could be day-month or month-day. Give --name-pattern, "
                "such as '%d-%m-%Y_%H-%M-%S', or --clock none to do without the time."
            )
    if "b" in parts:
        number["m"] = _MONTHS.index(parts["b"][:3].lower()) + 1
    hour = number.get("H", number.get("I", 0))
    if "p" in parts:
        hour = hour % 12 + 12 * (parts["p"].lower() == "pm")
    zone = datetime.strptime(parts["z"].upper(), "%z").tzinfo if "z" in parts else None
    date = number.get("Y") or 2000 + number["y"], number.get("m", 1), number.get("d", 1)
    time = datetime(*date, hour, number.get("M", 0), number.get("S", 0), tzinfo=zone)
    return time + timedelta(days=number.get("j", 1) - 1) + fraction
