"""Failures that users are shown as one message rather than as a traceback."""


class TwinError(Exception):
    """A dependency or an operation failed. Exit status 1."""


class InputError(TwinError):
    """A file, a setting or an argument is invalid. Exit status 2."""
