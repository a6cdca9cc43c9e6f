import { unprivileged } from "./postgres.ts";
import { startServer } from "./real-server.ts";

/** A real PgBouncer before a database, with its defaults but for `settings`. Gives the URL that goes through it. */
export async function startPgBouncer(databaseUrl, settings = "") {
  const url = new URL(databaseUrl);
  const argumentsFor = ({ port, folder, file }) => {
    const { uid } = unprivileged(folder);
    const config = `[databases]\n* = host=127.0.0.1 port=${url.port}
[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_type = trust
auth_file = ${file("users", `"${url.username}" ""\n`)}\n${uid ? "user = nobody" : ""}\n${settings}\n`;
    return [file("pgbouncer.ini", config)];
  };
  url.port = String((await startServer("pgbouncer", argumentsFor)).port);
  return url.href;
}
