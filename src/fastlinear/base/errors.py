"""Errors and warnings that users meet. Each message names the place, the cause and the cure."""


class FastLinearError(ValueError):
    """Bad data or settings. The command prints the message and exits with status 2."""


class DataError(FastLinearError):
    """The data cannot be trained on or scored."""


class SettingsError(FastLinearError):
    """A setting is out of range, or does not go with another."""


class ModelFileError(FastLinearError):
    """A model or checkpoint is damaged, or comes from a newer release."""


class ClusterError(FastLinearError):
    """A Dask cluster cannot be reached, or cannot do the work."""


class NotCertifiedWarning(UserWarning):
    """A fit ended before its duality gap met the tolerance."""


class DataWarning(UserWarning):
    """The data is usable, but probably not what was meant."""
