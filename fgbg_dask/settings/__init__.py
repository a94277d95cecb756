"""What is asked. Settings decide the answer; execution options never do."""

from fgbg_dask.settings.detection import Detection
from fgbg_dask.settings.reading import Reading
from fgbg_dask.settings.regions import Regions


class Settings(Reading, Regions, Detection):
    """Everything that decides a result. Stores record it, and refuse to mix two."""
