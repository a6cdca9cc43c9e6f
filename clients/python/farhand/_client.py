from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypedDict, Unpack

from ._api import Api, path_to
from ._endpoint import find_endpoint
from ._errors import FarhandError, NeedsOwner
from ._follow import follow_feed, follow_output, follow_work, until_ended
from ._resources import Approvals, Files, Tasks
from ._results import RunResult, WorkResult
from .views import FeedEntry, MachineView, MessageView, ReceiptView

# As with ssh, for every end that has no exit code of the command's own.
EXIT_NO_CODE = 255


class SendOptions(TypedDict, total=False):
    # Default: main.
    thread: str
    # Where the work is to be done: an absolute path, or a folder's name in a workspace.
    folder: str
    # Where the message was typed. The Router is told.
    cwd: str
    # The machine that has that folder.
    machine: str
    # Ids from `files.upload`.
    attachments: list[str]
    # Messages with one key are sent once. Default: a random key.
    idempotency_key: str


class Farhand:
    """A client for one brain, which it finds as the `farhand` command does.

    It holds a connection only during a call, so there is nothing to close, and threads may share it.
    `patience` is how many seconds a call that is waiting for work rides out a brain that is away.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, allow_http: bool | None = None, patience: float = 600
    ) -> None:
        self.api = Api(find_endpoint(url, token, allow_http), patience)
        self.tasks = Tasks(self.api)
        self.approvals = Approvals(self.api)
        self.files = Files(self.api)

    def ask(self, text: str, *, owner_wait: float | None = None, **options: Unpack[SendOptions]) -> list[str]:
        """Says something to the agent, and gives its replies once the work has ended. Raises NeedsOwner if it can't."""
        result = self.wait(self.send(text, **options), owner_wait=owner_wait)
        if result.outcome == "needs_owner":
            raise NeedsOwner(result)
        return result.replies

    def send(self, text: str, **options: Unpack[SendOptions]) -> ReceiptView:
        """Returns once the message is stored. Pass the receipt to `wait` or `follow`, here or in a later process."""
        key = options.pop("idempotency_key", None)
        receipt: ReceiptView = self.api.post("/v1/messages", {"text": text, **options}, idempotency_key=key)
        if "refusal" in receipt:
            raise FarhandError(receipt["refusal"])
        return receipt

    def follow(
        self, receipt: ReceiptView, *, owner_wait: float | None = None
    ) -> Generator[FeedEntry | WorkResult, None, None]:
        """Gives what happens in the message's thread, and then the result. Leaving early doesn't stop the work.

        `owner_wait` is how many seconds the work may wait for the owner.
        By default that is none for a question, and 60 for an approval or a machine.
        """
        return follow_work(self.api, receipt, owner_wait)

    def wait(self, receipt: ReceiptView, *, owner_wait: float | None = None) -> WorkResult:
        """Waits until the message's work has ended or needs the owner, and says which."""
        return next(event for event in self.follow(receipt, owner_wait=owner_wait) if isinstance(event, WorkResult))

    def run(
        self,
        machine: str,
        command: str,
        *,
        cwd: str | None = None,
        secrets: list[str] | None = None,
        pty: bool | None = None,
        profile: str | None = None,
        timeout: int | None = None,
        idempotency_key: str | None = None,
        on_output: Callable[[str], object] | None = None,
    ) -> RunResult:
        """Runs a shell line on a machine, with no model. It waits while the machine is offline. Ctrl-C stops it."""
        order = dict(machine=machine, command=command, cwd=cwd, secrets=secrets, pty=pty, profile=profile)
        id = self.api.post("/v1/jobs", {**order, "timeout": timeout}, idempotency_key=idempotency_key)["id"]
        pieces = []
        try:
            for text in self.output(id):
                pieces.append(text)
                if on_output:
                    on_output(text)
            job = until_ended(self.api, id)
        except KeyboardInterrupt:
            self.api.post(path_to("jobs", id) + "/stop")
            raise
        return RunResult(job.get("exitCode", EXIT_NO_CODE), "".join(pieces), job)

    def output(self, job: str) -> Generator[str, None, None]:
        """A job's output as text, from its start until the job ends."""
        return follow_output(self.api, job)

    def feed(self, *, after: int | None = None) -> Generator[FeedEntry, None, None]:
        """Everything that happens after that cursor, or from now: each entry once and in order, `start` first."""
        with closing(follow_feed(self.api, after, must_connect=True)) as entries:
            yield from filter(None, entries)

    def messages(self, thread: str = "main", *, last: int | None = None) -> list[MessageView]:
        """A conversation, oldest first. `last` keeps only that many of the newest, up to 1,000."""
        return self.api.list(path_to("threads", thread) + "/messages", last=last)

    def machines(self) -> list[MachineView]:
        return self.api.list("/v1/machines")
