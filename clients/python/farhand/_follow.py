"""Following the feed, a message's work and a job, across restarts of the brain."""

import base64
import codecs
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial

from ._api import SILENCE_SECONDS, Api, Patience, path_to, with_query
from ._errors import Unreachable
from ._results import Outcome, WorkResult
from .views import FeedEntry, JobView, ProgressView, ReceiptView, TaskView

POLL_SECONDS = 0.25
QUIET_WAIT_SECONDS = 20
# A question is for whoever sent the message. An approval is answered elsewhere, and a machine may be reconnecting.
OWNER_WAIT_SECONDS = {"answer": 0, "approval": 60, "machine": 60}


def follow_feed(
    api: Api, after: int | None, *, tick: float | None = None, must_connect: bool = False
) -> Generator[FeedEntry | None, None, None]:
    """Gives each entry once and in order, and None after each `tick` seconds with no entry."""
    patience = Patience(api.patience)
    has_started = False
    while True:
        try:
            with closing(api.listen(with_query("/v1/feed", after=after), tick)) as entries:
                for entry in entries:
                    if entry is not None:
                        after = entry["cursor"]
                        patience.reached()
                        if entry["type"] == "start" and has_started:
                            continue
                        has_started = True
                    yield entry
        except Unreachable as error:
            if must_connect and not has_started:
                raise
            patience.after(error)


def follow_work(
    api: Api, receipt: ReceiptView, owner_wait: float | None
) -> Generator[FeedEntry | WorkResult, None, None]:
    look = partial(api.get, path_to("messages", receipt["id"]))
    replies: list[str] = []
    tasks: set[str] = set()
    seen = receipt["cursor"]
    need: str | None = None
    looked_at = needed_since = time.monotonic()
    last: ProgressView | None = None
    with closing(follow_feed(api, seen, tick=POLL_SECONDS)) as feed:
        for entry in feed:
            if entry is not None:
                seen = entry["cursor"]
                if _concerns(entry, receipt["thread"], tasks):
                    if entry["type"] == "message":
                        replies.append(entry["text"])
                    yield entry
            # Once the work has come to rest, the feed is read up to that point before the next look.
            if (last is None or entry is None) and time.monotonic() - looked_at >= POLL_SECONDS:
                progress: ProgressView = api.patiently(look)
                looked_at = time.monotonic()
                if progress.get("waitsFor") != need:
                    need, needed_since = progress.get("waitsFor"), looked_at
                allowed = OWNER_WAIT_SECONDS.get(need or "", 0) if owner_wait is None else owner_wait
                has_waited = need is not None and looked_at - needed_since >= allowed
                last = progress if progress["state"] != "working" or has_waited else None
            if last is not None and seen >= last["cursor"]:
                break
    assert last is not None
    yield _result_of(api, last, replies)


def _concerns(entry: FeedEntry, thread: str, tasks: set[str]) -> bool:
    if entry["type"] == "message":
        return entry["thread"] == thread and entry["from"] == "agent"
    if entry["type"] == "job":
        return entry["scope"] in tasks and not entry.get("chore")
    if entry["type"] == "approval":
        return entry["scope"] in tasks
    if entry["type"] != "task":
        return entry["type"] in ("gap", "machine")
    if entry["thread"] == thread or thread in entry.get("followers", []):
        tasks.add(entry["id"])
    return entry["id"] in tasks


def _result_of(api: Api, progress: ProgressView, replies: list[str]) -> WorkResult:
    tasks: list[TaskView] = [api.patiently(partial(api.get, path_to("tasks", id))) for id in progress["tasks"]]
    if progress["state"] != "settled":
        return WorkResult("needs_owner", replies, tasks, progress.get("waitsFor", "paused"))
    states = [progress.get("outcome"), *(task["state"] for task in tasks)]
    outcome: Outcome = "failed" if "failed" in states else "cancelled" if "cancelled" in states else "done"
    return WorkResult(outcome, replies, tasks)


def follow_output(api: Api, job: str) -> Generator[str, None, None]:
    """Resumes by offset, so nothing is missed or repeated. A connection that stays silent is simply made again."""
    patience = Patience(api.patience)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    offset = 0
    while True:
        path = with_query(path_to("jobs", job) + "/output", follow=True, format="ndjson", offset=offset)
        rest = b""
        try:
            with closing(api.stream(path, silence=10 * SILENCE_SECONDS)) as chunks:
                for chunk in chunks:
                    patience.reached()
                    *lines, rest = (rest + chunk).split(b"\n")
                    for piece in map(api.parse, lines):
                        data = base64.b64decode(piece["data"])
                        if piece["offset"] > offset:
                            yield f"{decoder.decode(b'', True)}\n[{piece['offset'] - offset} bytes dropped]\n"
                        offset = piece["offset"] + len(data)
                        if text := decoder.decode(data):
                            yield text
            break
        except Unreachable as error:
            patience.after(error)
    if text := decoder.decode(b"", True):
        yield text


def until_ended(api: Api, id: str) -> JobView:
    path = with_query(path_to("jobs", id), wait=QUIET_WAIT_SECONDS)
    while True:
        job: JobView = api.patiently(partial(api.get, path, silence=SILENCE_SECONDS + QUIET_WAIT_SECONDS))
        if "endedAt" in job:
            return job
