/** Several brains in one world, behind a balancer that picks any of those that are up. */
import { join } from "node:path";

export function balance(world, pick = (list) => list[0]) {
  const all = [];
  const listening = (name) => ({ get: () => pick(all.filter(({ isUp }) => isUp))?.[name] ?? 0, set() {} });
  Object.defineProperties(world.ports, { http: listening("http"), grpc: listening("grpc") });

  /** With `ownHome` it shares nothing with the others but the database. */
  function add({ ownHome = true } = {}) {
    const env = ownHome ? { FARHAND_HOME: join(world.server.root, `replica${all.length}`) } : {};
    const replica = {
      isUp: false,
      logs: [],
      async start() {
        replica.process = await world.startBrain(env);
        replica.logs.push(replica.process);
        [replica.http, replica.grpc] = /http="[^"]*:(\d+)" grpc="[^"]*:(\d+)"/
          .exec(replica.process.stderr)
          .slice(1)
          .map(Number);
        replica.isUp = true;
        return replica;
      },
      kill(signal = "SIGKILL") {
        replica.isUp = false;
        return replica.process.kill(signal);
      },
      request: (path, body) =>
        fetch(`http://127.0.0.1:${replica.http}${path}`, {
          ...{ method: body ? "POST" : "GET", body: body && JSON.stringify(body) },
          headers: { authorization: `Bearer ${world.server.env.FARHAND_TOKEN}`, connection: "close" },
        }),
    };
    all.push(replica);
    return replica;
  }
  return { all, add };
}
