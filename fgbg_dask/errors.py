"""What can go wrong. Each message names the thing, the cause and the next step."""


class FgbgError(Exception):
    """A failure that the user can act on. The command prints it without a traceback."""

    exit_status = 1


class SettingsError(FgbgError, ValueError):
    """A setting, option or argument that cannot work."""

    exit_status = 2


class InputError(FgbgError):
    """Footage that is missing or cannot be read."""


class StoreError(FgbgError):
    """A store that cannot be opened, or must not be written."""
