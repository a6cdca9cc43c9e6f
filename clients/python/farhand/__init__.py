"""A client for a Farhand brain. The shapes of the API's answers are in `farhand.views`."""

from ._client import Farhand
from ._errors import FarhandError, NeedsOwner, Unreachable
from ._results import RunResult, WorkResult

__all__ = ["Farhand", "FarhandError", "NeedsOwner", "RunResult", "Unreachable", "WorkResult"]
