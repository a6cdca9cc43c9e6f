/** Limits of the connections to a scope's ports, which both ends of the link rely on. port.proto states them too. */

export const MAX_PORT_CHUNK_BYTES = 128 * 1024;
export const MAX_OPEN_PORT_REQUESTS = 512;
export const MAX_LISTED_PORTS = 64;
/** How long a machine holds a read or a write that can't go on yet. */
export const PORT_WAIT_MS = 15_000;
/** How long a connection stays open after its link is lost. */
export const PORT_PATIENCE_MS = 60_000;

export const isPort = (port: number) => Number.isInteger(port) && port >= 1 && port <= 65535;
