"""The groups of calls of `Farhand`."""

import base64
from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack, cast

from ._api import Api, path_to, with_query
from ._errors import FarhandError
from ._follow import until_ended
from .views import ApprovalView, FileView, ReviewView, TaskView

MAX_ATTACHMENT_BYTES = 25 * 2**20
# The brain waits two minutes for the machine's list of changes.
REVIEW_SILENCE_SECONDS = 150


class VerdictOptions(TypedDict, total=False):
    # The `version` of a review. If the changes are no longer those, nothing is done.
    reviewed: str
    # Take changes that conflict, with markers.
    markers: bool
    # The new place of a checkout that has moved.
    into: str
    # For changes made in place: only these files and folders.
    paths: list[str]


class Tasks:
    def __init__(self, api: Api) -> None:
        self._api = api

    def list(self, *, open: bool = False, review: bool = False, limit: int | None = None) -> Sequence[TaskView]:
        """Newest first. `open` keeps those that haven't ended, and `review` those whose changes await a verdict."""
        return self._api.list("/v1/tasks", limit, open=open, review=review)

    def get(self, id: str) -> TaskView:
        return cast(TaskView, self._api.get(path_to("tasks", id)))

    def steer(self, id: str, text: str) -> TaskView:
        """Gives an instruction or an answer. It resumes a paused task, and sends back one that has ended."""
        return cast(TaskView, self._api.post(path_to("tasks", id) + "/steer", {"text": text}))

    def stop(self, id: str) -> TaskView:
        """Cancels the task and stops its commands."""
        return cast(TaskView, self._api.post(path_to("tasks", id) + "/stop"))

    def review(self, id: str, *, commit: str | None = None, path: str | None = None, skip: int = 0) -> ReviewView:
        """The task's changes, or those of one commit, or one file's lines. Its machine must be online."""
        body = {"commit": commit, "path": path, "skip": skip}
        return cast(ReviewView, self._api.post(path_to("tasks", id) + "/review", body, silence=REVIEW_SILENCE_SECONDS))

    def accept(self, id: str, **options: Unpack[VerdictOptions]) -> TaskView:
        """Takes the changes, with their commits. Each verdict returns once it is done, and raises at a conflict."""
        return self._carry_out(id, "accept", options)

    def apply(self, id: str, **options: Unpack[VerdictOptions]) -> TaskView:
        """Brings the changes into the owner's checkout, uncommitted."""
        return self._carry_out(id, "apply", options)

    def undo(self, id: str, **options: Unpack[VerdictOptions]) -> TaskView:
        """Takes the changes out of the owner's checkout again."""
        return self._carry_out(id, "undo", options)

    def discard(self, id: str, **options: Unpack[VerdictOptions]) -> TaskView:
        """Gives the changes up."""
        return self._carry_out(id, "discard", options)

    def resolve(self, id: str, **options: Unpack[VerdictOptions]) -> TaskView:
        """Sends the task back to resolve its conflicts with the owner's checkout."""
        return self._carry_out(id, "resolve", options)

    def _carry_out(self, id: str, verdict: str, options: VerdictOptions) -> TaskView:
        # The brain would pass over a mistyped name, and the verdict would then cover more than was meant.
        if unknown := options.keys() - VerdictOptions.__annotations__.keys():
            raise TypeError(f"{verdict}() has no option {', '.join(sorted(unknown))}")
        if isinstance(cast(object, options.get("paths")), str):
            raise TypeError("paths must be a list")
        query = {**options, "paths": "\n".join(options.get("paths", [])) or None}
        task = self._api.post(with_query(f"{path_to('tasks', id)}/{verdict}", wait=2, **query))
        job = task.pop("job", None)
        # A job that a crash interrupts is followed by another.
        while job and ((working := task.get("changes", {}).get("job")) or "endedAt" not in job):
            job = until_ended(self._api, working or job["id"])
            task = self._api.patiently(partial(self.get, id))
        if job and job.get("exitCode") != 0 and verdict != "resolve":
            raise FarhandError(task.get("changes", {}).get("outcome", f"{id} has no changes."), code="conflict")
        return cast(TaskView, task)


class Approvals:
    def __init__(self, api: Api) -> None:
        self._api = api

    def list(self, *, scope: str | None = None) -> Sequence[ApprovalView]:
        """Those that are open. `scope` is a task's id, or `direct`."""
        return self._api.list("/v1/approvals", scope=scope)

    def get(self, id: str) -> ApprovalView:
        return cast(ApprovalView, self._api.get(path_to("approvals", id)))

    def approve(self, id: str, *, task: bool = False) -> ApprovalView:
        """Works only if it is `relayable`. With `task`, a host is approved for the task's other jobs too."""
        return cast(ApprovalView, self._api.post(path_to("approvals", id), {"decision": "approve", "task": task}))

    def deny(self, id: str) -> ApprovalView:
        return cast(ApprovalView, self._api.post(path_to("approvals", id), {"decision": "deny"}))


class Files:
    def __init__(self, api: Api) -> None:
        self._api = api

    def list(self, *, task: str | None = None, limit: int | None = None) -> Sequence[FileView]:
        """The files that tasks have handed over, newest first."""
        return self._api.list("/v1/files", limit, task=task)

    def download(self, id: str) -> bytes:
        return b"".join(self._api.stream(path_to("files", id)))

    def upload(self, name: str, content: bytes | str) -> str:
        """Takes up to 25 MiB, and gives an id for the `attachments` of one message."""
        data = content.encode() if isinstance(content, str) else content
        if len(data) > MAX_ATTACHMENT_BYTES:
            raise FarhandError(f"{name} is over {MAX_ATTACHMENT_BYTES // 2**20} MiB, the most that can be attached.")
        return str(self._api.post("/v1/attachments", {"name": name, "data": base64.b64encode(data).decode()})["id"])
