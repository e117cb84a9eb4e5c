"""The errors that dmcseg raises."""


class Error(Exception):
    """Base of every error that dmcseg raises."""


class InputError(Error, ValueError):
    """An image, file or setting cannot be used. The message names the cause."""


class Timeout(Error, TimeoutError):
    """The call did not finish within its `timeout`."""
