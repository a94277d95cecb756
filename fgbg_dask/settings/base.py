"""The base of every group of settings: frozen, keyword-only and validated once."""

from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from fgbg_dask.errors import SettingsError

T = TypeVar("T")
# Two values, which may be given as the text A,B.
Pair = Annotated[
    tuple[T, T], BeforeValidator(lambda pair: pair.split(",") if isinstance(pair, str) else pair)
]


class Validated(BaseModel):
    """Raises `SettingsError`, naming the setting, for an unknown name or an impossible value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (_explain(type(self), problem) for problem in error.errors())
            raise SettingsError("\n".join(problems)) from None


def _explain(group: type[Validated], problem: Any) -> str:
    name = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        close = get_close_matches(name.lower(), group.model_fields, n=1)
        return f"there is no setting named {name!r}." + (
            f" Did you mean {close[0]!r}?" if close else ""
        )
    if problem["type"] == "missing":
        return f"the setting {name!r} is needed."
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error":
        reason = reason.replace("Input", "it", 1)
    return f"{name} = {problem['input']!r} cannot be used: {reason}" if name else reason
