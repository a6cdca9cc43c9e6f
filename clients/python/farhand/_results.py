from dataclasses import dataclass
from typing import Literal

from .views import JobView, TaskView

Outcome = Literal["done", "failed", "cancelled", "needs_owner"]


@dataclass(frozen=True)
class WorkResult:
    """How the work that a message caused has ended. It is `failed` if any of its tasks failed."""

    outcome: Outcome
    replies: list[str]
    tasks: list[TaskView]
    waits_for: Literal["answer", "approval", "machine", "paused"] | None = None


@dataclass(frozen=True)
class RunResult:
    """`exit_code` is 255 if the command has none of its own. The job's `state` and `reason` then say why."""

    exit_code: int
    output: str
    job: JobView
