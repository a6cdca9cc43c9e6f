from ._results import WorkResult


class FarhandError(Exception):
    """Every failure of the client. If the brain refused the request, `status` and `code` say how."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Unreachable(FarhandError):
    """The brain can't be reached or can't serve now, which may pass. If `uncertain`, the request may have arrived."""

    def __init__(self, message: str, uncertain: bool = False) -> None:
        super().__init__(message)
        self.uncertain = uncertain


class NeedsOwner(FarhandError):
    """The work that `ask` started has not ended, and can't go on without the owner. It was not cancelled."""

    def __init__(self, result: WorkResult) -> None:
        cause = f"The work has not ended, and waits for the owner ({result.waits_for})."
        super().__init__("\n".join([cause, *result.replies[-1:]]))
        self.result = result

    def __reduce__(self) -> tuple[type["NeedsOwner"], tuple[WorkResult]]:
        """Lets it cross to another process, as from a pool."""
        return NeedsOwner, (self.result,)
