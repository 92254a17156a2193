"""The one error that users are meant to read."""


class InputError(ValueError):
    """A file, model or setting cannot be used. The message is one sentence that names it and says why."""
