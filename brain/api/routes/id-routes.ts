/** Finds the IDs that start with a prefix. Every other route takes only whole IDs. */

import { type Expression, type SqlBool, sql } from "kysely";
import { z } from "zod";
import { CandidateView, ID_SETS, type IdSet } from "../../../common/api/id-views.ts";
import { MAX_CANDIDATES } from "../../../common/pick-id.ts";
import type { Db } from "../../store/store.ts";
import { threadsFor } from "../../threads/token-threads.ts";
import { requireScope } from "../auth/tokens.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

type Condition = Expression<SqlBool>;
type Find = (db: Db, prefix: string, outsider?: string) => Promise<CandidateView[]>;

/** One more than is shown, so that a client can tell that there are more. */
const LIMIT = MAX_CANDIDATES + 1;

/** The kind in front of an ID, such as `task_`, may be left out. */
function startsWith(column: string, kind: string, prefix: string): Condition {
  const starts = (text: string) => sql`substr(${sql.ref(column)}, 1, ${sql.lit(text.length)}) = ${text}`;
  // Without this check, "t" would match every task, and not only `task_t...`.
  const bare = sql`(${starts(prefix)} and ${sql.ref(column)} not like ${`${kind}%`})`;
  return sql<SqlBool>`(${starts(`${kind}_${prefix}`)} or ${prefix.includes("_") ? starts(prefix) : bare})`;
}

const ANY = sql<SqlBool>`1 = 1`;
const OPEN = sql<SqlBool>`${sql.ref("endedAt")} is null`;
const TO_REVIEW = sql<SqlBool>`${sql.ref("review")} = 'pending'`;
const CURRENT = sql<SqlBool>`(${OPEN} or ${TO_REVIEW})`;
const REVIEWABLE = sql<SqlBool>`${sql.ref("review")} is not null`;
const APPLIED = sql<SqlBool>`(${sql.ref("inCheckout")} = 1 or ${sql.ref("landings")} > 0)`;

function tasks(condition: Condition): Find {
  return async (db, prefix, outsider) => {
    const rows = await db
      .selectFrom("tasks")
      .innerJoin("folders", "folders.taskId", "tasks.id")
      .select(["id", "title", "tasks.state"])
      .where(startsWith("id", "task", prefix))
      .where(condition)
      .$if(outsider !== undefined, (all) => all.where("threadId", "in", threadsFor(db, outsider)))
      .orderBy("createdAt", "desc")
      .limit(LIMIT)
      .execute();
    return rows.map(({ id, title, state }) => ({ id, about: outsider ? title : `${title} (${state})` }));
  };
}

/** Jobs that maintain a task's folder or send input to a terminal are found only if a prefix is given. */
function jobs(condition: Condition): Find {
  return (db, prefix) =>
    db
      .selectFrom("jobs")
      .select(["id", "summary as about"])
      .where(startsWith("id", "job", prefix))
      .where(condition)
      .$if(prefix === "", (all) => all.where("isChore", "=", 0).where("kind", "in", ["command", "adopted"]))
      .orderBy("createdAt", "desc")
      .limit(LIMIT)
      .execute();
}

const files: Find = async (db, prefix) => {
  const rows = await db
    .selectFrom("files")
    .select(["id", "name"])
    .where(startsWith("id", "file", prefix))
    .where("name", "is not", null)
    .orderBy("createdAt", "desc")
    .limit(LIMIT)
    .execute();
  return rows.map(({ id, name }) => ({ id, about: name ?? "" }));
};

function rowsOf(table: "sessions" | "notes" | "proposals", kind: string, about: "role" | "text" | "why"): Find {
  return (db, prefix) =>
    db
      .selectFrom(table)
      .select(["id", sql.ref<string>(about).as("about")])
      .where(startsWith("id", kind, prefix))
      .orderBy("createdAt", "desc")
      .limit(LIMIT)
      .execute();
}

/** The searches for each set, in order. The first one that finds anything is used. */
const SEARCHES: Record<IdSet, Find[]> = {
  task: [tasks(CURRENT), tasks(ANY)],
  "open-task": [tasks(OPEN)],
  "changed-task": [tasks(CURRENT), tasks(REVIEWABLE)],
  "task-to-review": [tasks(TO_REVIEW)],
  "applied-task": [tasks(APPLIED)],
  job: [jobs(OPEN), jobs(ANY)],
  "open-job": [jobs(OPEN)],
  file: [files],
  session: [rowsOf("sessions", "task", "role")],
  note: [rowsOf("notes", "note", "text")],
  proposal: [rowsOf("proposals", "proposal", "why")],
};

/** A prefix is matched against all items of its kind, so that it means the same item in every command. */
function searchesFor(set: IdSet, prefix: string): Find[] {
  if (prefix && set.includes("task")) return [tasks(ANY)];
  if (prefix && set.includes("job")) return [jobs(ANY)];
  return SEARCHES[set];
}

export const idRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/ids",
    id: "findIds",
    openTo: ["read", "outsider"],
    summary: `List the newest ${LIMIT} things whose ID has this start. With no prefix, list those that fit the set.`,
    query: z.object({
      set: z.enum(ID_SETS),
      prefix: z
        .string()
        .regex(/^[\w-]{0,64}$/)
        .default(""),
    }),
    answer: pageOf(CandidateView),
    async handle({ store: { db }, caller, query: { set, prefix } }) {
      if (set !== "task" && set !== "open-task") requireScope(caller, ["read"]);
      for (const find of searchesFor(set, prefix)) {
        const items = await find(db, prefix, caller.outsider);
        if (items.length > 0) return { items };
      }
      return { items: [] };
    },
  }),
];
