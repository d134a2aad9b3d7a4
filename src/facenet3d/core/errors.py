"""The two kinds of error that users meet. Their messages are written for users."""


class UsageError(ValueError):
    """The call is wrong: nothing was analysed."""


class ScanError(Exception):
    """One scan cannot be analysed: it becomes a `failed` result, and the others go on."""

    def __init__(self, reason: str, retryable: bool = False) -> None:
        super().__init__(reason)
        #: The cause is not in the file, so another try may succeed.
        self.retryable = retryable
