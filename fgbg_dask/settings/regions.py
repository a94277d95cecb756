"""Parts of the picture that are ignored or named."""

from fgbg_dask.settings.base import Validated


class Regions(Validated):
    """The regions that change the masks."""

    ignore: tuple[str, ...] = ()
