"""`run` and `ingest`: what the commands of those names do."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fgbg_dask.batch.files import source_of
from fgbg_dask.batch.job import Job
from fgbg_dask.batch.outcome import Outcome
from fgbg_dask.batch.update import update
from fgbg_dask.batch.workers import Workers
from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.settings import Reading, Settings
from fgbg_dask.settings.config import Config, load_config
from fgbg_dask.settings.execution import Execution
from fgbg_dask.store.ledger import read_ledger
from fgbg_dask.store.location import Location, storage_errors
from fgbg_dask.store.root import read_attributes
from fgbg_dask.video.sources import VIDEO_SUFFIXES, find_sources

Place = str | PathLike[str]

# Workers import these as they start, while this process is still planning.
INGEST_MODULES = ("fgbg_dask.batch.tasks",)
RUN_MODULES = (*INGEST_MODULES, "fgbg_dask.graph.detector")


def run(
    inputs: Place | Sequence[Place],
    output: Place,
    *,
    config: Place | Config | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> Outcome:
    """Find what moves in footage, and store the masks. Only what is missing is done.

    `inputs` are videos or folders of one camera, a folder of images, or an ingested store.
    `options` are the fields of `Settings` and `Execution`, and win over the file `config`.

        outcome = run("camera/", "result.zarr", alpha=0.001, workers=4)
        outcome.exit_status  # 0, or 3 if some footage could not be analysed
        outcome.open().mask
    """
    values, execution = _options(config, options)
    places = _places(inputs)
    location = Location(fspath(output))
    if attributes := _ingested(places):
        job = _from_ingested(Location(places[0]), attributes, location, values, overwrite)
    else:
        job = _from_files(places, location, Settings(**values), overwrite)
    with Workers(execution, RUN_MODULES) as workers:
        return update(job, workers, show=progress, dry_run=dry_run)


def ingest(
    inputs: Place | Sequence[Place],
    output: Place,
    *,
    config: Place | Config | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> Outcome:
    """Decode footage into a store of frames, which `run` reads faster than video.

    The arguments are those of `run`. Of the settings, only those of `Reading` apply.
    """
    values, execution = _options(config, options)
    if unused := (options.keys() & Settings.model_fields) - Reading.model_fields.keys():
        raise SettingsError(f"{min(unused)} has no effect on ingesting. Give it to the run.")
    places = _places(inputs)
    if _ingested(places):
        raise InputError(f"{Location(places[0])} is ingested already. Pass it to `fgbg run`.")
    reading = Reading(**{name: values[name] for name in values.keys() & Reading.model_fields})
    job = _from_files(places, Location(fspath(output)), reading, overwrite)
    with Workers(execution, INGEST_MODULES) as workers:
        return update(job, workers, show=progress, dry_run=dry_run)


def _options(
    config: Place | Config | None, options: dict[str, Any]
) -> tuple[dict[str, Any], Execution]:
    if not isinstance(config, Config):
        config = load_config(config) if config else Config()
    config = config.overridden(options)
    return config.settings, Execution(**config.execution)


def _places(inputs: Place | Sequence[Place]) -> list[str]:
    return [fspath(place) for place in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]


def _ingested(places: list[str]) -> dict[str, Any] | None:
    """The attributes of the input, if it is an ingested store."""
    for location in map(Location, places):
        if str(location).lower().endswith(VIDEO_SUFFIXES):
            continue
        try:
            attributes = read_attributes(location)
        except OSError as error:
            raise InputError(f"{location} cannot be read: {error}") from None
        if attributes and attributes["fgbg_store"] != "frames":
            raise InputError(f"{location} holds results. Give videos, images or ingested frames.")
        if attributes and len(places) > 1:
            raise InputError(f"{location} is an ingested store, so it must be the only input.")
        if attributes:
            return attributes
    return None


def _from_files(places: list[str], output: Location, settings: Reading, overwrite: bool) -> Job:
    with storage_errors():
        sources = find_sources(places)
    folder = any(Path(place).expanduser().is_dir() for place in places)
    return Job(sources, output, settings, overwrite, folder)


def _from_ingested(
    store: Location, attributes: dict[str, Any], output: Location, values: Any, overwrite: bool
) -> Job:
    ledger = read_ledger(store)
    if ledger is None or not attributes["complete"]:
        raise InputError(f"{store} is not finished. Run the same `fgbg ingest` again first.")
    fixed = Reading(**attributes["settings"])
    settings = Settings(**fixed.model_dump() | values)
    for name, value in fixed:
        if getattr(settings, name) != value:
            raise SettingsError(
                f"{store} was ingested with {name}={value}, and this run asks for "
                f"{name}={getattr(settings, name)}. Ingest again, or run on the video."
            )
    entries = [entry for entry in ledger.files if not entry.late]
    indexes = {entry.name: entry.index for entry in entries}
    sources = list(map(source_of, entries))
    return Job(sources, output, settings, overwrite, indexes=indexes, ingested=(store, ledger))
