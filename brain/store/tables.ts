import type { Generated, Selectable } from "kysely";
import type {
  DECISIONS,
  FOLDER_KINDS,
  JOB_STATES,
  OUTCOMES,
  PURPOSES,
  REVIEWS,
  ROUTES,
  TASK_STATES,
  TOKEN_SCOPES,
} from "../../common/api/states.ts";
import type { PublicPasskey } from "../../common/passkeys.ts";
import type { A2aTables } from "./a2a-tables.ts";
import type { ProgramTables } from "./program-tables.ts";
import type { PushTables } from "./push-tables.ts";
import type { WatchdogTables } from "./watchdog-tables.ts";

/** The rows as queries see them. Times are milliseconds since 1970. The constraints are in the migrations. */

export type JobState = (typeof JOB_STATES)[number];

export type TaskState = (typeof TASK_STATES)[number];

export type Decision = (typeof DECISIONS)[number];

export type Trust = "owner" | "outsider";
export const ROLE_NAMES = ["router", "worker", "watchdog"] as const;
export type RoleName = (typeof ROLE_NAMES)[number];
export type Purpose = (typeof PURPOSES)[number];
export type JobKind =
  | "command"
  | "read"
  | "write"
  | "edit"
  | "input"
  | "output"
  | "resize"
  | "discard"
  | "folderWork"
  | "attach"
  | "adopted";
/** Where a task is asked to work. */
export type Place = "own" | "in_place" | "scratch";
/** The jobs that code runs to manage a task's folder. */
export type Chore = "prepare" | "setup" | "seal" | "apply" | "undo" | "remove";
/**
 * How a thread is written to. `direct` is the owner's CLI and API, and `token` is an outsider's use of them. A `letter`
 * is a self-contained post, as on GitHub. A `mute` thread's posts go to the main thread.
 */
export type Style = "direct" | "token" | "chat" | "letter" | "mute";
export type TokenScope = (typeof TOKEN_SCOPES)[number];
export type Route = (typeof ROUTES)[number];
export type Outcome = (typeof OUTCOMES)[number];
type Flag = 0 | 1;

export interface Tables extends A2aTables, ProgramTables, PushTables, WatchdogTables {
  /** Hints that a guest process has left for the brain. */
  hints: { hint: string };
  /** A request for a job's output or a scope's port, to the replica that holds a link. `chunk` is the OutputChunk or PortReply that answers it. */
  fetches: {
    id: string;
    linkId: string;
    jobId: string;
    start: number;
    waits: Flag;
    isTaken: Generated<Flag>;
    askedAt: number;
    chunk: Uint8Array | null;
    portRequest: Uint8Array | null;
  };
  /** A ticket or cookie for one preview. `browser` is the hash of a sign-in. */
  previewPasses: { hash: string; browser: string; expiresAt: number };
  counters: { name: "feed"; value: number };
  feed: { cursor: number; at: number; body: string };
  idempotencyKeys: { key: string; requestHash: string; answer: string; createdAt: number };

  authority: { id: 1; keyPem: string; certificatePem: string };
  tokens: { name: string; hash: string; scope: Generated<TokenScope>; createdAt: number; usedAt: number | null };
  /**
   * A link that signs a browser in, or the cookie that it was exchanged for. `token` is the named token that created
   * it.
   */
  signIns: {
    hash: string;
    kind: "link" | "cookie";
    token: string | null;
    /** The hash of the browser that made the link, if one did. */
    parent: string | null;
    /** Such as "Safari on iPhone". */
    name: string | null;
    usedAt: number | null;
    expiresAt: number;
  };
  /** A machine trusts a passkey only once the owner has typed its code there. */
  passkeys: PublicPasskey & { code: string; name: string; createdAt: number };
  invites: { secretHash: string; expiresAt: number; usedAt: number | null };
  projects: {
    machineId: string;
    /** Zero for the machine's most recently used. */
    position: number;
    workspace: string;
    folder: string;
    /** The last part of its path, in lower case. */
    name: string;
  };
  machines: {
    id: string;
    name: string;
    pairedAt: number;
    revokedAt: number | null;
    /** The machine's current link. Null while it is offline. */
    linkId: string | null;
    /** Its daemon lacks the folder program that this brain needs. */
    needsUpgrade: Generated<Flag>;
    /** Its daemon starts no jobs until it is resumed. */
    isPaused: Generated<Flag>;
    /** What is wrong with the machine's policy file. Its jobs wait while this is set. */
    policyProblem: string | null;
    /** When it last came online or went offline. */
    presenceAt: number;
    journalId: string | null;
    release: string | null;
    /** MachineInfo in protobuf's JSON form. */
    info: Generated<string>;
  };
  jobs: {
    id: string;
    machineId: string;
    scope: string;
    kind: JobKind;
    /** The job manages a task's folder, and no model asked for it. The code calls such a job a chore. */
    isChore: Generated<Flag>;
    summary: string;
    /** The Job message without its ticket. Null for an adopted job. Cleared when a job ends, unless it is a command. */
    spec: Uint8Array | null;
    state: JobState;
    createdAt: number;
    /** This job isn't offered until that one has ended or, if it is a command, started. */
    waitsFor: string | null;
    /** It keeps its place among the jobs, but isn't offered until code has finished its spec. */
    isDraft: Generated<Flag>;
    offeredAt: number | null;
    journalId: string | null;
    cancel: "stop" | "expire" | null;
    /** The link that has been sent the current offer or cancel. */
    sentOn: string | null;
    startedAt: number | null;
    endedAt: number | null;
    exitCode: number | null;
    reason: string | null;
    outputSize: Generated<number>;
    /** When the output last grew. */
    outputAt: number | null;
    /** The job has printed the text that it was being watched for, which the code calls its cue. */
    cued: Generated<Flag>;
    outputHead: Uint8Array | null;
    outputTail: Uint8Array | null;
  };
  approvals: {
    /** The id that the machine gave the approval. */
    id: string;
    machineId: string;
    /** The job may have no row yet: after a restore, it may be adopted only later. */
    jobId: string;
    kind: "job" | "host";
    /** A JSON list. */
    needs: string;
    path: string;
    /** The machine takes an answer through the brain. If there is a `challenge`, a passkey must have signed that answer. */
    relayable: Flag;
    challenge: Generated<string>;
    /** Why the machine refused the last signed answer. */
    refusal: Generated<string>;
    /** The signature of `decision`, as JSON. */
    signature: string | null;
    askedAt: number;
    /** The owner's answer, if it was given through the brain. */
    decision: Decision | null;
    /** The link that has been sent that answer. */
    sentOn: string | null;
    announced: Generated<Flag>;
    /** When the machine stopped listing it. */
    settledAt: number | null;
  };

  sessions: {
    id: string;
    role: RoleName;
    state: "active" | "paused" | "ended";
    lastSeq: Generated<number>;
    /** The last event that a committed step had read. */
    readSeq: Generated<number>;
    /** The last waking event. A step is due while this is past `readSeq`. */
    wokenSeq: Generated<number>;
    /** The number of committed steps. A step commits only if this hasn't changed since the step began. */
    steps: Generated<number>;
    /**
     * `failures` counts failed steps in a row. `strikes` counts those that were paid for, or that affected only this
     * session.
     */
    failures: Generated<number>;
    strikes: Generated<number>;
    /** A score that grows with each consecutive turn in which the session only woke itself. See loop/giving-up.ts. */
    drift: Generated<number>;
    /**
     * The key of the problem that holds the session up until `retryAt`, or that paused it. Null if it is only waiting
     * to collect results.
     */
    trouble: string | null;
    retryAt: Generated<number>;
    /** Its window is the events after this one. */
    windowAfter: Generated<number>;
    /** Retention has deleted the events up to this one. */
    prunedSeq: Generated<number>;
    /** A limit on the context, in tokens, learnt from a request that was too long. */
    contextCap: number | null;
    /** It has been given an outsider's text. */
    tainted: Generated<Flag>;
    /** A model to use instead of the role's. */
    model: string | null;
    /** For a shared Router: whose threads it serves, and which part of them if several Routers split the audience. */
    audience: string | null;
    part: string | null;
    forkOf: string | null;
    forkStep: number | null;
    createdAt: number;
    endedAt: number | null;
  };
  events: { sessionId: string; seq: number; at: number; kind: string; body: string };

  /** One attempt at a model call. Costs are billionths of a dollar, and null where the price is unknown. */
  calls: {
    id: Generated<number>;
    at: number;
    sessionId: string;
    role: RoleName;
    purpose: Purpose;
    model: string;
    outcome: string;
    input: number;
    cached: number;
    output: number;
    /** The token counts are estimates, because the provider reported none. */
    estimated: Flag;
    cost: number | null;
    /** The day that the call counts towards. Null once its amounts have been added to `spend`. */
    openDay: string | null;
  };
  /** Totals of calls. `unpriced` is the tokens of those with no cost. A row with no session is the whole day's. */
  spend: { day: string; sessionId: string; role: RoleName | ""; model: string } & Record<
    "calls" | "input" | "cached" | "output" | "cost" | "unpriced",
    number
  >;
  /** What a day or a session had spent when the owner last renewed its cap. */
  renewals: { scope: string; at: number; cost: number; unpriced: number };
  /** Problems that hold sessions up, such as an outage, and whether the owner has been told of each. */
  troubles: { key: string; since: number; state: "untold" | "told" | "over"; toldAt: Generated<number> };
  notes: {
    id: string;
    text: string;
    author: "owner" | "router" | "worker";
    state: "active" | "proposed";
    /** The note may be shown to models whose output outsiders read. */
    isShared: Generated<Flag>;
    createdAt: number;
  };

  threads: {
    id: string;
    /** The source that the thread came from, and that its replies are posted to. */
    source: string;
    style: Style;
    /** Nobody but the owner reads it. */
    isOwners: Flag;
    /** The session of the Router that serves it. */
    router: Generated<string>;
    /** Its messages always go to the Router. */
    isLobby: Flag;
    address: string | null;
    heardAt: number;
    lastPosition: Generated<number>;
  };
  messages: {
    threadId: string;
    position: number;
    author: "user" | "agent";
    text: string;
    /** As JSON: the id, name and size of each file that came with it. */
    files: string | null;
    at: number;
  };
  triggers: {
    id: string;
    source: string;
    sourceId: string;
    threadId: string;
    kind: "message" | "event";
    sender: string;
    trust: Trust;
    text: string;
    /** As JSON: all the facts that the gate used to decide. */
    facts: string;
    isAddressed: Flag;
    route: Route;
    outcome: Outcome;
    why: string;
    receivedAt: number;
    /** Where the owner said that the work is to be done. */
    folder: string | null;
    machine: string | null;
  };
  /** `triggerId` is null until a message claims the file. */
  attachments: {
    id: string;
    /** The outsider whose token uploaded it. Empty for any other. */
    uploader: Generated<string>;
    triggerId: string | null;
    name: string;
    size: number;
    bytes: Uint8Array;
    createdAt: number;
  };
  partialReplies: { threadId: string; text: string; at: number };
  /** `step` is a PartialStep as JSON. */
  partialSteps: { taskId: string; step: string; at: number };
  sourceState: { source: string; key: string; value: string; at: number };
  /** `contents` is what Farhand extracts from the plugin's files, as JSON. `archive` holds the files themselves. */
  plugins: {
    id: string;
    name: string;
    isProposed: Flag;
    source: string;
    commitId: string | null;
    digest: string;
    contents: string;
    archive: Uint8Array;
  };
  timers: { id: string; dueAt: number; threadId: string; trust: Trust; text: string };
  subscriptions: { threadId: string; taskId: string; awaitedUntil: number | null };
  /** What a Router has yet to deal with: a trigger, or a task's report. */
  inbox: {
    id: Generated<number>;
    router: string;
    /** The event in that Router's log, and its text. Null while the item is queued. */
    seq: number | null;
    shown: string;
    /** Only a message is a person's request. An offer is the result of working ahead. */
    kind: "message" | "event" | "candidate" | "report" | "offer";
    threadId: string;
    trust: Trust;
    triggerId: string | null;
    taskId: string | null;
    /** What the thread is told if the Router tells it nothing. */
    fallback: string | null;
    /** Words that show that a post is about the report, one per line. */
    marks: string | null;
    answered: Generated<Flag>;
    /** The Router has answered, and has one more turn in case it meant to act as well. */
    lastChance: Generated<Flag>;
    /** The thread has been told that the Router's model is failing. */
    warned: Generated<Flag>;
    /** Replies that were sent back as too long for a chat. */
    overruns: Generated<number>;
  };
  outbox: {
    id: Generated<number>;
    key: string;
    isFile: Generated<Flag>;
    /** A file that a task handed over, for a channel that can send it with the text. */
    fileId: string | null;
    threadId: string;
    text: string;
    createdAt: number;
    attempts: Generated<number>;
    dueAt: number;
    state: Generated<"waiting" | "delivered" | "abandoned">;
  };

  tasks: {
    /** Also the id of its Worker's session, and the scope of its jobs. */
    id: string;
    title: string;
    brief: string;
    machineId: string;
    /** The folder as it was named in the request. */
    folder: string;
    /** As JSON. */
    preset: string;
    threadId: string;
    trust: Trust;
    /**
     * The task works ahead: nobody asked for it. It starts last, has lower limits, and ends silently unless its result
     * is useful.
     */
    isAhead: Flag;
    /**
     * The task's thread must be told how it ends. Not set if the thread has been told once, and the task was reopened
     * by a message that wasn't addressed to the agent.
     */
    owesWord: Generated<Flag>;
    /** The Router has further work to do with the result, besides passing it on. */
    routerFollows: Generated<Flag>;
    /** As JSON: a final report that waits for the edits of its turn. */
    heldReport: string | null;
    state: TaskState;
    /** The task's latest status text: progress, a question, why it is paused, or its result. */
    note: string | null;
    /** Its Worker's own checklist. */
    plan: string | null;
    /** Model calls since the owner last spoke to it. */
    steps: Generated<number>;
    waitAnnounced: Generated<Flag>;
    /** The owner has been told that the task waits for its machine's policy to be corrected. */
    policyTold: Generated<Flag>;
    /** How many jobs and hosts the task was refused since the owner last spoke to it. */
    allRefusals: Generated<number>;
    /** It waits for the user because of an approval, and not because of a question. */
    awaitsApproval: Generated<Flag>;
    /** Turns in a row in which a job was denied, and the reply that began the last of them. */
    refusals: Generated<number>;
    refusedSeq: number | null;
    /** Messages that its Worker has sent to other Workers. */
    messagesSent: Generated<number>;
    createdAt: number;
    startedAt: number | null;
    endedAt: number | null;
  };
  folders: {
    taskId: string;
    place: Place;
    /** The task's folder, or the repository in it that its Worker chose. */
    asked: string;
    /** An outsider began the task. */
    outsiders: Flag;
    /** When the servers that the ended task left are stopped. Null once they have ended. */
    servesUntil: number | null;
    /** As JSON: a verdict that waits for the servers of a task in place to end, and for its changes to be listed. */
    dueVerdict: string | null;
    /**
     * `waiting` means that another task holds the checkout. `sealed` means that the folder's changes have been listed.
     */
    state: Generated<"unprepared" | "waiting" | "ready" | "sealed" | "removed">;
    kind: (typeof FOLDER_KINDS)[number] | null;
    /**
     * Paths on the machine. Jobs start in `path`, `top` is the root of that checkout, and `origin` is the root of the
     * owner's checkout.
     */
    path: Generated<string>;
    top: Generated<string>;
    origin: Generated<string>;
    /** For a clone that its jobs see alone: a CloneRecord, as JSON. */
    clone: string | null;
    /** For a folder of the owner's whose jobs write only where its checkpoint reaches: an InPlaceRecord, as JSON. */
    inPlace: string | null;
    /** What the Worker was told about the folder, including the project's rules, and the event that told it. */
    notice: string | null;
    noticeSeq: number | null;
    chore: Chore | null;
    jobId: string | null;
    /** A LandOrder as JSON, while that job merges a clone's work or takes it out. */
    landOrder: string | null;
    /** How many of the clone's applies and accepts can be undone. */
    landings: Generated<number>;
    /** How many times in a row the job in `jobId` has been interrupted. */
    retries: Generated<number>;
    /** It isn't prepared or listed again before this time. */
    retryAt: Generated<number>;
    /** The owner has been told that it waits for its machine's upgrade. */
    upgradeTold: Generated<Flag>;
    /** A description of the changes. Null if there are none, or if they couldn't be listed. */
    changes: string | null;
    /** `inCheckout`: the changes are in the owner's checkout. `pushed`: they are all on a remote. */
    inCheckout: Generated<Flag>;
    pushed: Generated<Flag>;
    /** A description of the files in which the task has undone the owner's uncommitted changes. */
    reverted: Generated<string>;
    review: (typeof REVIEWS)[number] | null;
    /** What the owner was last told about the changes. */
    outcome: string | null;
    /** That outcome is an accept or apply that a conflict stopped. */
    conflicts: Generated<Flag>;
    /** The id of its sealed work, unless it has more than a later task's clone would get. */
    layer: Generated<string>;
    /** As JSON: for each standing apply or accept, the ids of the work that it brought. */
    layersBrought: Generated<string>;
    /** The later task whose accept brought these changes. */
    acceptedWith: string | null;
    removeAt: number | null;
  };
  /** `name` is null for an image that only the model was shown. */
  files: { id: string; taskId: string; name: string | null; size: number; bytes: Uint8Array; createdAt: number };
  /**
   * Errands that have no answer yet. An errand is a web search or a call to a remote MCP server, which the brain makes
   * for a Worker.
   */
  errands: {
    id: string;
    taskId: string;
    replySeq: number;
    callIndex: number;
    server: string;
    request: string;
    begun: Generated<Flag>;
    createdAt: number;
  };
  /** A task's brief and every later message to it, as its Worker read them. `seq` is the event in its log. */
  instructions: { taskId: string; seq: number; text: string };
  /** A task waits for an earlier one. */
  taskWaits: {
    taskId: string;
    earlierId: string;
    /**
     * The earlier task ended badly, which has failed this task once. If only this task is sent back, it starts
     * regardless.
     */
    isWaived: Generated<Flag>;
    /** The task is to start from the earlier one's changes, if it works on the same checkout. */
    givesChanges: Generated<Flag>;
  };
  /** `awaitsEnd`: the task hasn't ended since the trigger came. */
  taskTriggers: { taskId: string; triggerId: string; awaitsEnd: Generated<Flag> };
  taskAttachments: {
    taskId: string;
    attachmentId: string;
    /** Unique in the task. */
    name: string;
    /** It has yet to reach the machine. */
    isDue: Generated<Flag>;
    /** How many bytes the machine will have once the job in `jobId` is done. */
    sent: Generated<number>;
    jobId: string | null;
    failures: Generated<number>;
    /** The path that the Worker was given for the file. */
    path: string | null;
  };
  /** Jobs whose end a Worker hasn't been told of yet. */
  awaitedJobs: {
    jobId: string;
    taskId: string;
    replySeq: number;
    callIndex: number;
    background: Flag;
    /** The job moves to the background once it has printed the text that it is being watched for. */
    awaitsCue: Generated<Flag>;
    /** As JSON: how the job's whole output is processed, if it isn't simply shown. */
    reader: string | null;
    /** How long after its start a command that is still running raises an event. */
    overdueAfterMs: number | null;
    /** The first value of `overdueAfterMs`. */
    expectedMs: number | null;
  };
}

export type Row<Table extends keyof Tables> = Selectable<Tables[Table]>;
