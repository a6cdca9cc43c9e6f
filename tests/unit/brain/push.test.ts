import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { createLink, listBrowsers, signIn, signOut, signOutIfTokenChanged } from "../../../brain/api/auth/browsers.ts";
import { createToken, revokeToken } from "../../../brain/api/auth/tokens.ts";
import { startTaskJob } from "../../../brain/calls/awaited-jobs.ts";
import { revokeAgain } from "../../../brain/cli/commands/restored-access.ts";
import { mirrorApprovals } from "../../../brain/machines/approvals.ts";
import { loadAuthority } from "../../../brain/machines/authority.ts";
import { noteAttention } from "../../../brain/push/attention.ts";
import { alertInChat } from "../../../brain/push/chat-alerts.ts";
import { sendPushes } from "../../../brain/push/sending.ts";
import { pushServices } from "../../../brain/push/services.ts";
import { subscribe } from "../../../brain/push/subscriptions.ts";
import { publicKey } from "../../../brain/push/vapid.ts";
import * as tasks from "../../../brain/tasks/tasks.ts";
import { recordMessage } from "../../../brain/threads/threads.ts";
import { offerCode, pairAccount, unpairAccounts } from "../../../brain/triggers/paired-accounts.ts";
import { reconcile } from "../../../brain/watchdog/incidents.ts";
import { noteLook } from "../../../brain/watchdog/silence.ts";
import { ApprovalSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { DAY_MS, MINUTE_MS } from "../../../common/time.ts";
import { says } from "../../support/agent-rig.ts";
import { startPushService } from "../../support/services/push.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";

const ACCESS = { ownerToken: "owner", publicUrl: undefined };

/** A brain with one subscribed browser. */
async function setUp(start = startRig) {
  const rig = await start(() => says());
  const { store, clock } = rig;
  const service = await startPushService(() => clock.now);
  const services = pushServices(store, { services: [service.origin], contact: undefined, publicUrl: undefined });
  const browsers = () => listBrowsers(store.db, clock.now);
  async function addBrowser(name, caller = {}) {
    clock.now++;
    await store.transact(async (tx) => signIn(tx, ACCESS, (await createLink(tx, ACCESS, caller)).secret, {}));
    const [{ hash }] = await browsers();
    const { endpoint, keys } = service.subscription(name);
    await store.transact((tx) => subscribe(tx, hash, endpoint, keys));
    return hash;
  }
  const onTask = (id, work, ...args) => store.transact(async (tx) => work(tx, await tasks.getTask(tx.db, id), ...args));
  return {
    ...{ rig, store, clock, service, services, browsers, addBrowser, onTask },
    phone: await addBrowser("phone"),
    async ask(question = "Which?") {
      const id = await rig.begin("Work.");
      await onTask(id, tasks.askOwner, question);
      return id;
    },
    /** Lets time pass, has two processes send what is due, and gives the new messages. */
    async sent(afterMs = 0) {
      clock.now += afterMs;
      const before = service.requests.length;
      await Promise.all([1, 2].map(() => sendPushes(store, services)));
      return service.requests.slice(before).map(({ message }) => message);
    },
    touch: (view, fields = {}) =>
      store.transact((tx) => noteAttention(tx, { page: "a", view, idleMs: 0, isHidden: false, ...fields })),
  };
}

onBothDatabases((start) => {
  test("a question, an approval, a result and an incident are each sent once, with the view that shows them", async () => {
    const { rig, store, service, ask, sent, onTask } = await setUp(start);
    const id = await ask();
    expect(await sent()).toMatchObject([{ title: "Question: Work", body: "Which?", view: `#/tasks/${id}` }]);
    await onTask(id, tasks.changeTask, { trust: "outsider" });
    expect(await sent(MINUTE_MS)).toEqual([]);
    await rig.steer(id, "That one.");
    await onTask(id, tasks.askOwner, "Which?");
    expect((await sent()).map(({ tag }) => tag === service.requests[0].topic)).toEqual([false]);

    await rig.steer(id, "The first.");
    await store.transact(async (tx) => {
      const job = await startTaskJob(tx, id, { reply: 1, index: 0 }, { case: "command", value: { line: "curl" } });
      const asked = ["a1", "a2"].map((id) => create(ApprovalSchema, { id, jobId: job.id, needs: ["host:a.test:443"] }));
      await mirrorApprovals(tx, { machineId: "m", linkId: "", journalId: "" }, asked);
    });
    expect(await sent()).toMatchObject([{ title: "Approval on laptop", view: "#/approvals/a1" }]);
    await onTask(id, tasks.finishTask, "done", "All green.");
    expect(await sent()).toMatchObject([{ title: "Done: Work", body: "All green." }]);

    const look = (...findings) =>
      store.transact((tx) =>
        reconcile(tx, { findings, confirmed: new Set(), unchecked: [] }, { rights: ["notify"], hasDirectWay: true }),
      );
    const finding = { key: "mail", kind: "source", text: "Mail is down." };
    await look(finding);
    expect(await sent()).toMatchObject([{ title: "Watchdog", body: "Mail is down.", view: "#/watchdog" }]);
    await look();
    await look(finding);
    expect(await sent(MINUTE_MS)).toEqual([]);
    const counts = [];
    for (const key of ["a", "b", "c"]) {
      await look();
      await look({ ...finding, key });
      counts.push((await sent(1000)).length);
    }
    await sent(10 * MINUTE_MS);
    await look({ ...finding, key: "c" });
    expect([...counts, (await sent()).length]).toEqual([1, 1, 0, 1]);
    await store.transact((tx) => noteLook(tx, { at: tx.now, intervalSeconds: 60, isQuiet: true }));
    await look({ ...finding, key: "disk", kind: "outbox" });
    expect(await sent()).toEqual([]);
    // Apple asks that a token be used again.
    expect(new Set(service.requests.map(({ signature }) => signature)).size).toBe(1);
  });

  test("nothing is sent while the owner uses a page, nor what they saw there, but an idle tab swallows nothing", async () => {
    const { rig, ask, sent, touch } = await setUp(start);
    await touch("#/");
    await sent(1000);
    const unseen = await ask();
    expect(await sent(MINUTE_MS)).toEqual([]);
    expect(await sent(MINUTE_MS)).toMatchObject([{ view: `#/tasks/${unseen}` }]);

    await touch("#/usage");
    const [seen, answered, other] = [await ask(), await ask(), await ask()];
    await sent(1000);
    await rig.steer(answered, "Yes.");
    await touch(`#/tasks/${seen}`, { page: "b" });
    await touch("#/usage", { isHidden: true });
    expect(await sent(1000)).toEqual([]);
    await touch("#/", { page: "b", isHidden: true, idleMs: 5000 });
    expect(await sent()).toMatchObject([{ view: `#/tasks/${other}` }]);
  });

  test("what began at the desk and still needs the owner after a minute is repeated once in their paired chat", async () => {
    const { rig, store, clock, ask, touch, onTask } = await setUp(start);
    let read = 0;
    async function posted(afterMs) {
      clock.now += afterMs;
      await Promise.all([1, 2].map(() => alertInChat(store, "telegram")));
      const posts = store.db.selectFrom("outbox").select("text").where("threadId", "=", "telegram:1").orderBy("id");
      const fresh = (await posts.execute()).slice(read).map(({ text }) => text);
      read += fresh.length;
      return fresh;
    }
    await store.transact(async (tx) => {
      await offerCode(tx, "telegram", "code");
      await pairAccount(tx, "telegram", "code", { sender: "1", thread: "telegram:1" });
    });
    await posted(0);
    const [waiting, answered, quick] = [await ask(), await ask(), await rig.begin("Work.")];
    await onTask(waiting, tasks.changeTask, { trust: "outsider" });
    await onTask(quick, tasks.finishTask, "done", "At once.");
    expect(await posted(30_000)).toEqual([]);
    await rig.steer(answered, "Yes.");
    expect(await posted(31_000)).toEqual([expect.stringContaining(`Which?\nReply \`answer ${waiting} TEXT\``)]);

    await store.transact(async (tx) => {
      const job = await startTaskJob(
        tx,
        answered,
        { reply: 1, index: 0 },
        { case: "command", value: { line: "curl" } },
      );
      const asked = create(ApprovalSchema, { id: "a1", jobId: job.id, needs: ["host:a.test:443"], relayable: true });
      await mirrorApprovals(tx, { machineId: "m", linkId: "", journalId: "" }, [asked]);
    });
    await touch("#/usage");
    expect(await posted(90_000)).toEqual([]);
    expect(await posted(MINUTE_MS)).toEqual([expect.stringMatching(/needs your approval.*curl.*farhand approve a1/s)]);
    await onTask(answered, tasks.finishTask, "done", "All green.");
    expect(await posted(MINUTE_MS)).toEqual([expect.stringMatching(/is done:\nAll green\.$/)]);

    // A task of the chat's own reports there already.
    await onTask(waiting, tasks.changeTask, { threadId: "telegram:1", state: "paused", note: "Capped." });
    await onTask(waiting, tasks.pauseTask, "Capped.");
    expect(await posted(MINUTE_MS)).toEqual([expect.stringContaining("To resume it, tell me so")]);
    await store.transact((tx) => unpairAccounts(tx));
    await ask();
    await posted(MINUTE_MS);
    expect((await rig.replies()).filter((text) => text.includes("Reply `answer"))).toEqual([
      expect.stringContaining(waiting),
    ]);
  });
});

test("a pause and the Router's own question need the owner, and a passing outage or a plain reply doesn't", async () => {
  const { rig, store, sent, onTask } = await setUp();
  const id = await rig.begin("Work.");
  const say = (text) => store.transact((tx) => recordMessage(tx, "main", "agent", text));
  await onTask(id, tasks.holdTask, "The model is down.", false);
  await say("On it.");
  expect(await sent()).toEqual([]);
  await onTask(id, tasks.pauseTask, "It reached its cap.");
  await say("Which shop do you mean?");
  expect((await sent()).map(({ title }) => title).sort()).toEqual(["Paused: Work", "Question"]);
});

test("many at once are one notification, and the longest text fits a push", async () => {
  const { ask, sent } = await setUp();
  for (let count = 0; count < 5; count++) await ask();
  expect(await sent()).toMatchObject([{ title: "5 updates", view: "#/" }]);
  for (const character of ["😀", "\u0001", '"', "\ud800"]) await ask(character.repeat(20_000)).then(() => sent());
  await ask("界".repeat(20_000));
  expect(await sent()).toMatchObject([{ body: `${"界".repeat(399)}…` }]);
});

test("a failed push is tried again under its tag, after the service's rest, for a day, and not after a refusal", async () => {
  const { service, ask, sent, browsers } = await setUp();
  const answer = (status, headers = {}, body = "") => {
    service.intercept = (response) => Boolean(response.writeHead(status, headers).end(body));
  };
  service.intercept = (response) => Boolean(response.destroy());
  await ask();
  const first = await sent();
  answer(429, { "retry-after": "600" });
  expect([await sent(1000), await sent(MINUTE_MS)]).toEqual([[], first]);
  await ask();
  answer(201);
  expect(await sent(9 * MINUTE_MS)).toEqual([]);
  expect([(await sent(MINUTE_MS)).length, await sent(60 * MINUTE_MS)]).toEqual([2, []]);

  answer(503);
  await ask();
  expect([(await sent()).length, (await sent(DAY_MS - 1000)).length, await sent(MINUTE_MS)]).toEqual([1, 1, []]);
  for (const status of [307, 403]) {
    answer(status, { location: "/phone" }, '{"reason":"BadJwtToken"}');
    await ask();
    expect([(await sent()).length, await sent(MINUTE_MS)]).toEqual([1, []]);
  }
  expect(await browsers()).toMatchObject([{ failure: expect.stringMatching(/403.*push\.contact/) }]);
  answer(410);
  await ask().then(() => sent());
  expect(await browsers()).toMatchObject([{ subscriber: null }]);
});

test("notifications end with a browser's sign-in, however that ends, and the key outlasts a restore", async () => {
  const { store, service, phone, addBrowser, ask, sent } = await setUp();
  async function reached() {
    service.requests.length = 0;
    await ask().then(() => sent());
    return service.requests.map(({ to }) => to).sort();
  }
  await store.transact((tx) => signOutIfTokenChanged(tx, ACCESS).then(() => createToken(tx, "work")));
  await addBrowser("grandchild", { browser: await addBrowser("child", { browser: phone }) });
  await addBrowser("named", { token: "work" });
  await addBrowser("other");
  expect(await reached()).toEqual(["child", "grandchild", "named", "other", "phone"]);
  await store.transact((tx) => signOut(tx, phone).then(() => revokeToken(tx, "work")));
  await store.transact((tx) => signOutIfTokenChanged(tx, ACCESS));
  expect(await reached()).toEqual(["other"]);
  expect(await sent(28 * DAY_MS + 1000)).toMatchObject([{ title: "Sign in again soon" }]);
  await sent(2 * DAY_MS);
  expect(await reached()).toEqual([]);

  await addBrowser("new");
  await store.transact((tx) => signOutIfTokenChanged(tx, { ...ACCESS, ownerToken: "changed" }));
  expect(await reached()).toEqual([]);
  await addBrowser("restored");
  const key = await publicKey(store);
  await loadAuthority(store);
  await store.transact((tx) => revokeAgain(tx, undefined));
  expect([await reached(), await publicKey(store)]).toEqual([[], key]);
});

test("a passkey that was forgotten after a backup stays forgotten when that is restored", async () => {
  const { store } = await startRig(() => says());
  await loadAuthority(store);
  const { certificatePem } = await store.db.selectFrom("authority").selectAll().executeTakeFirstOrThrow();
  const passkey = (name) => ({
    code: name,
    name,
    credentialId: name,
    publicKey: "",
    origin: "",
    rpId: "",
    createdAt: 0,
  });
  await store.db.insertInto("passkeys").values(["kept", "lost"].map(passkey)).execute();
  expect(await store.transact((tx) => revokeAgain(tx, undefined))).toContain("Passkeys: kept, lost.");
  const none = { revokedMachines: new Set(), tokenHashes: new Set() };
  const latest = { ...none, authority: certificatePem, passkeyCodes: new Set(["kept"]) };
  expect(await store.transact((tx) => revokeAgain(tx, latest))).toContain("Passkeys: lost.");
  expect(await store.db.selectFrom("passkeys").select("name").execute()).toEqual([{ name: "kept" }]);
});

test("only the browsers' own push services, and those in the settings, are taken as an endpoint", async () => {
  const { services, service } = await setUp();
  const isTaken = (endpoint) => services.objection(endpoint) === undefined;
  const usual = [
    "fcm.googleapis.com",
    "web.push.apple.com",
    "updates.push.services.mozilla.com",
    "a.notify.windows.com",
  ];
  expect(usual.map((host) => `https://${host}/x`).filter((endpoint) => !isTaken(endpoint))).toEqual([]);
  const others = usual.flatMap((host) => [
    ...[`http://${host}/`, `https://${host}:8443/`, `https://${host}.other.test/`, `https://${host}@other.test/`],
    ...[`https://other.test/${host}`, `https://a:b@${host}/`],
  ]);
  expect([...others, service.origin.replace("127.0.0.1", "localhost")].filter(isTaken)).toEqual([]);

  const unnamed = await startPushService();
  const { endpoint, keys } = unnamed.subscription();
  const outcome = await services.send({ endpoint, ...keys }, { tag: "", title: "", body: "", view: "" });
  expect([outcome.kind, unnamed.requests]).toEqual(["refused", []]);
});
