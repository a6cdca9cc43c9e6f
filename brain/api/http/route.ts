import type { z } from "zod";
import type { ModelView, TrialView } from "../../../common/api/dashboard-views.ts";
import type { RemoteServers } from "../../calls/results/errands.ts";
import type { A2aSettings } from "../../connectors/settings.ts";
import type { OpenSource } from "../../connectors/sources.ts";
import type { RoleOf } from "../../loop/role.ts";
import type { Authority } from "../../machines/authority.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import type { PublicAddresses } from "../../machines/pairing.ts";
import type { Caps } from "../../models/budget.ts";
import type { ModelChange } from "../../models/choice.ts";
import type { PushServices } from "../../push/services.ts";
import type { Store, Tx } from "../../store/store.ts";
import type { RoleName } from "../../store/tables.ts";
import type { Access } from "../auth/browsers.ts";
import type { Caller, OpenTo } from "../auth/tokens.ts";
import type { Streamed } from "./output-response.ts";

export interface Agent {
  roleOf: RoleOf;
  /** Throws a Rejection if the role can't call a model of that name. */
  checkModel(role: RoleName, name: string): void;
}

export interface ModelControl {
  view(): Promise<ModelView>;
  test(signal: AbortSignal): Promise<TrialView[]>;
  /** Saves the change only if every model that it affects has answered a test call. */
  change(change: ModelChange, signal: AbortSignal): Promise<ModelView>;
  reset(): Promise<ModelView>;
}

export interface ApiContext {
  store: Store;
  authority: Authority;
  fetchers: Map<string, Fetcher>;
  publicAddresses(): PublicAddresses;
  /** The agent or, if no model is configured, a message that says what to set. */
  agent: Agent | string;
  models: ModelControl;
  access: Access;
  push: PushServices;
  /** Whether the brain has started, isn't stopping, and can reach its database. */
  isReady(): boolean;
  caps: Caps;
  sources: OpenSource[];
  remoteServers: RemoteServers;
  /** If unset, A2A isn't served. */
  a2a?: A2aSettings | undefined;
}

type ParamsIn<Path> = Path extends `${string}{${infer Name}}${infer Rest}` ? Name | ParamsIn<Rest> : never;

export interface Call<Path, Query, Body> extends ApiContext {
  params: Record<ParamsIn<Path>, string>;
  query: Query;
  body: Body;
  caller: Caller;
  /** Where the request was sent, going by its Host. */
  origin: string;
  /** Aborts when the client goes away. */
  signal: AbortSignal;
  /** Runs `work` in a transaction, at most once per Idempotency-Key. A repeated request gets the first result. */
  change<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
}

interface Description {
  method: "get" | "post" | "delete";
  /** The OpenAPI operation id. Generated clients name their methods after it, so it never changes. */
  id: string;
  /**
   * The scopes besides `full` that may use the route. List `read` only if the route has no effect, reaches no task's
   * server and shows no credential. List `outsider` only if the route touches nothing but `caller.outsider`'s own data.
   */
  openTo?: OpenTo;
  summary: string;
  /** Default 200. */
  status?: 202;
  /** Default 1 MiB. */
  maxBodyBytes?: number;
}

/** One description serves both to check a request and to write the OpenAPI document. */
export interface Route extends Description {
  path: string;
  query?: z.ZodObject;
  body?: z.ZodObject;
  /** The schema of a JSON answer, or the media types of a Response that the route makes itself. */
  answer: z.ZodType | string[];
  handle(call: Call<string, unknown, unknown>): Promise<unknown>;
}

export function defineRoute<
  Path extends string,
  Query extends z.ZodObject,
  Body extends z.ZodObject,
  Answer extends z.ZodType | string[],
>(
  route: Description & {
    path: Path;
    query?: Query;
    body?: Body;
    answer: Answer;
    handle(
      call: Call<Path, z.infer<Query>, z.infer<Body>>,
    ): Promise<Answer extends z.ZodType ? z.infer<Answer> : Response | Streamed>;
  },
): Route {
  return route;
}
