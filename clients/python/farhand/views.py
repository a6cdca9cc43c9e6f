"""The shapes of the HTTP API. `npm run generate` writes this file from common/api/."""

from typing import Literal, NotRequired, TypedDict

ApprovalViewSignablePasskeys = TypedDict(
    "ApprovalViewSignablePasskeys",
    {
        "credentialId": str,
        "origin": str,
    },
)

ApprovalViewSignable = TypedDict(
    "ApprovalViewSignable",
    {
        "challenge": str,
        "passkeys": list[ApprovalViewSignablePasskeys],
    },
)

ApprovalView = TypedDict(
    "ApprovalView",
    {
        "id": str,
        "job": str,
        "machine": str,
        "scope": str,
        "kind": Literal["job", "host"],
        # unconfined, no-undo, workspaces, macos-trust, profile:NAME and secret:NAME, or host:HOST:PORT.
        "needs": list[str],
        # The machine takes an answer through this API, with no signature.
        "relayable": bool,
        # The machine takes an answer that one of these passkeys has signed.
        "signable": NotRequired[ApprovalViewSignable],
        # Why the machine refused the last signed answer.
        "refusal": NotRequired[str],
        "machineOnline": NotRequired[bool],
        "jobState": NotRequired[Literal["queued", "awaiting_approval", "running", "exited", "stopped", "denied", "failed", "expired", "lost"]],
        # When the machine was found to have stopped waiting for it.
        "settledAt": NotRequired[str],
        # An answer that is on its way to the machine.
        "decision": NotRequired[Literal["approve", "approve_for_task", "deny"]],
        "askedAt": str,
        "operation": NotRequired[str],
        "folder": NotRequired[str],
        "file": NotRequired[str],
        "command": NotRequired[str],
        "secrets": NotRequired[list[str]],
        # Those whose real value the command gets.
        "exposedSecrets": NotRequired[list[str]],
        "takesInput": NotRequired[bool],
        "fromOutsider": NotRequired[bool],
        "content": NotRequired[str],
        "oldText": NotRequired[str],
        "newText": NotRequired[str],
        "input": NotRequired[str],
        "endsInput": NotRequired[bool],
    },
)

HunkView = TypedDict(
    "HunkView",
    {
        "oldStart": int,
        "newStart": int,
        "heading": str,
        # Each starts with " ", "+" or "-", or with "\" for a remark on the one before.
        "lines": list[str],
    },
)

ChangedFileView = TypedDict(
    "ChangedFileView",
    {
        # A backslash is doubled, and whatever can't be seen is an escape.
        "path": str,
        "oldPath": NotRequired[str],
        "status": Literal["added", "changed", "deleted", "renamed", "in_commits"],
        # In octal: 100644, 100755, 120000 for a link, 160000 for a submodule. May be empty.
        "oldMode": str,
        # In octal: 100644, 100755, 120000 for a link, 160000 for a submodule. May be empty.
        "newMode": str,
        "added": int,
        "removed": int,
        "binary": bool,
        "remarks": list[str],
        # How many lines its hunks have in all. Ask for its `path` to get those that are missing.
        "lineCount": int,
        "hunks": list[HunkView],
    },
)

MessageFeedEntry = TypedDict(
    "MessageFeedEntry",
    {
        "type": Literal["message"],
        "thread": str,
        "from": Literal["user", "agent"],
        "text": str,
        "cursor": int,
        "at": str,
    },
)

TaskFeedEntry = TypedDict(
    "TaskFeedEntry",
    {
        "type": Literal["task"],
        "id": str,
        "title": str,
        "thread": str,
        "state": Literal["queued", "working", "waiting_machine", "waiting_user", "paused", "done", "failed", "cancelled"],
        "note": NotRequired[str],
        "awaitsApproval": NotRequired[bool],
        # Other threads from which it was steered.
        "followers": NotRequired[list[str]],
        "cursor": int,
        "at": str,
    },
)

JobFeedEntry = TypedDict(
    "JobFeedEntry",
    {
        "type": Literal["job"],
        "id": str,
        "scope": str,
        "kind": str,
        "summary": str,
        "state": Literal["queued", "awaiting_approval", "running", "exited", "stopped", "denied", "failed", "expired", "lost"],
        "exitCode": NotRequired[int],
        # It tends a task's folder or runs another agent. No Worker wrote it.
        "chore": NotRequired[bool],
        "cursor": int,
        "at": str,
    },
)

ApprovalFeedEntry = TypedDict(
    "ApprovalFeedEntry",
    {
        "type": Literal["approval"],
        "id": str,
        "job": str,
        "scope": str,
        "needs": list[str],
        "state": Literal["open", "settled"],
        "cursor": int,
        "at": str,
    },
)

IncidentFeedEntry = TypedDict(
    "IncidentFeedEntry",
    {
        "type": Literal["incident"],
        "id": str,
        "state": Literal["open", "escalated", "closed"],
        "cursor": int,
        "at": str,
    },
)

MachineFeedEntry = TypedDict(
    "MachineFeedEntry",
    {
        "type": Literal["machine"],
        "name": str,
        "online": bool,
        "cursor": int,
        "at": str,
    },
)

StartFeedEntry = TypedDict(
    "StartFeedEntry",
    {
        "type": Literal["start"],
        "cursor": int,
        "at": str,
    },
)

GapFeedEntry = TypedDict(
    "GapFeedEntry",
    {
        "type": Literal["gap"],
        "cursor": int,
        "at": str,
    },
)

FeedEntry = MessageFeedEntry | TaskFeedEntry | JobFeedEntry | ApprovalFeedEntry | IncidentFeedEntry | MachineFeedEntry | StartFeedEntry | GapFeedEntry

FileView = TypedDict(
    "FileView",
    {
        "id": str,
        "task": str,
        "name": str,
        "size": int,
        "createdAt": str,
    },
)

JobView = TypedDict(
    "JobView",
    {
        "id": str,
        "machine": str,
        "state": Literal["queued", "awaiting_approval", "running", "exited", "stopped", "denied", "failed", "expired", "lost"],
        "exitCode": NotRequired[int],
        "reason": NotRequired[str],
        # command, read, write, edit, input, output, resize, folderWork, attach, discard or adopted
        "kind": str,
        # The start of its command, or its path.
        "summary": str,
        # Its task's id, or `direct`.
        "scope": str,
        # It tends a task's folder, runs another agent, or carries what a person typed.
        "chore": bool,
        # How a command that hasn't ended takes input, if it does.
        "input": NotRequired[Literal["terminal", "pipe"]],
        # A stop is on its way to the machine.
        "stopping": bool,
        "outputBytes": int,
        "createdAt": str,
        "endedAt": NotRequired[str],
    },
)

MachineViewSecrets = TypedDict(
    "MachineViewSecrets",
    {
        "name": str,
        "hosts": list[str],
    },
)

MachineView = TypedDict(
    "MachineView",
    {
        "name": str,
        "online": bool,
        # When it last came online or went offline.
        "since": str,
        "version": NotRequired[str],
        "platform": NotRequired[str],
        "hostname": NotRequired[str],
        "workspaces": list[str],
        # bubblewrap, seatbelt or none.
        "sandbox": NotRequired[str],
        # With no sandbox, jobs run there without asking.
        "allowsUnconfined": bool,
        "secrets": list[MachineViewSecrets],
        # Its owner has paused it there. Jobs wait.
        "paused": bool,
        # What is wrong with its policy. New jobs wait until that is corrected.
        "policyProblem": NotRequired[str],
        # Its daemon runs commands, but is too old for tasks.
        "needsUpgrade": bool,
    },
)

MessageFile = TypedDict(
    "MessageFile",
    {
        # For /v1/files/{id}.
        "id": str,
        "name": str,
        "size": int,
    },
)

MessageView = TypedDict(
    "MessageView",
    {
        "position": int,
        "from": Literal["user", "agent"],
        "text": str,
        # What was attached to it, or what a task handed over with it.
        "files": NotRequired[list[MessageFile]],
        "at": str,
    },
)

ProgressView = TypedDict(
    "ProgressView",
    {
        # settled: it and all its tasks have been answered. stalled: the rest needs the owner.
        "state": Literal["working", "stalled", "settled"],
        "tasks": list[str],
        # Those of its tasks that only wait while a background job runs.
        "resting": NotRequired[list[str]],
        # Set while it is `working`, but nothing moves until a question or approval is answered, or a machine is back.
        "waitsFor": NotRequired[Literal["answer", "approval", "machine"]],
        # Set if the model gave no answer, or if a task that was handed to another agent ended so.
        "outcome": NotRequired[Literal["failed", "cancelled"]],
        # The feed up to here holds every reply so far.
        "cursor": int,
    },
)

ReceiptView = TypedDict(
    "ReceiptView",
    {
        "id": str,
        "thread": str,
        # Follow the feed from here to see all that the message causes.
        "cursor": int,
        # Why the Router won't see it. The thread has been told the same.
        "refusal": NotRequired[str],
    },
)

ReviewViewCommits = TypedDict(
    "ReviewViewCommits",
    {
        "id": str,
        "author": str,
        "message": str,
        "repository": str,
        # Set if it stands for all the commits after this one that the task builds on.
        "base": NotRequired[str],
    },
)

ReviewViewAutorun = TypedDict(
    "ReviewViewAutorun",
    {
        "path": str,
        "remark": str,
        "lines": list[str],
    },
)

ReviewView = TypedDict(
    "ReviewView",
    {
        # Once the task has ended. Pass it to a verdict as `reviewed`.
        "version": NotRequired[str],
        # At most 10,000. Use `skip` for the rest.
        "files": list[ChangedFileView],
        "fileCount": int,
        "commits": list[ReviewViewCommits],
        "commitCount": int,
        # Files that the owner's tools run or obey by themselves, with any content that the diff leaves out.
        "autorun": list[ReviewViewAutorun],
        "notes": list[str],
    },
)

TaskViewPlace = TypedDict(
    "TaskViewPlace",
    {
        "kind": Literal["clone", "in_place", "plain", "scratch"],
        "path": str,
        "origin": str,
        "branch": NotRequired[str],
    },
)

TaskViewChanges = TypedDict(
    "TaskViewChanges",
    {
        "summary": str,
        "review": Literal["pending", "accepted", "discarded"],
        # They are in the owner's checkout.
        "applied": bool,
        # Files whose uncommitted changes, the owner's, they take out.
        "reverted": NotRequired[str],
        # What the owner was last told of them.
        "outcome": str,
        # The last accept or apply met a conflict.
        "conflicts": bool,
        # False if they couldn't be listed. A verdict then only tries that again.
        "listed": bool,
        # They are all on a remote, so accepting changes no file.
        "pushed": bool,
        # They, or earlier changes of the task, can be taken out of the checkout.
        "undoable": bool,
        # The job that is working on them now.
        "job": NotRequired[str],
    },
)

TaskView = TypedDict(
    "TaskView",
    {
        "id": str,
        "title": str,
        "machine": str,
        "state": Literal["queued", "working", "waiting_machine", "waiting_user", "paused", "done", "failed", "cancelled"],
        # It waits for the user because of an approval, and not a question.
        "awaitsApproval": bool,
        "machineState": Literal["online", "paused", "offline", "revoked"],
        # The cap at which it is paused. Steering renews only its own.
        "cap": NotRequired[Literal["task", "day"]],
        # How many it has been given, with its brief. Each answer is one.
        "instructions": int,
        "thread": str,
        "folder": NotRequired[str],
        "preset": str,
        # Where it works, for as long as that folder exists.
        "place": NotRequired[TaskViewPlace],
        # Of an ended task that changed something.
        "changes": NotRequired[TaskViewChanges],
        "brief": str,
        # Its latest progress, its question, why it is paused, or its result.
        "note": NotRequired[str],
        # Its Worker's checklist.
        "plan": NotRequired[str],
        "trust": Literal["owner", "outsider"],
        # The Router began it unasked.
        "ahead": bool,
        "createdAt": str,
        "endedAt": NotRequired[str],
    },
)
