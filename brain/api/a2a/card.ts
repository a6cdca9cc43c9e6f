import { RELEASE } from "../../../common/versions.ts";
import { MESSAGE_ONCE, VERSION } from "../../calls/a2a/protocol.ts";
import type { A2aSettings } from "../../connectors/settings.ts";

const MODES = ["text/plain", "application/json", "application/octet-stream"];

/** Anybody may read it, so it says nothing of machines, projects or models. */
export function agentCard({ name, description }: A2aSettings, url: string) {
  return {
    name,
    description,
    version: RELEASE,
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: VERSION }],
    capabilities: {
      streaming: true,
      pushNotifications: false,
      extensions: [{ uri: MESSAGE_ONCE, description: "A message whose id comes again within 7 days is taken once." }],
    },
    securitySchemes: {
      bearer: { httpAuthSecurityScheme: { scheme: "Bearer", description: "Ask the agent's owner." } },
    },
    securityRequirements: [{ schemes: { bearer: { list: [] } } }],
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: [{ id: "work", name: "Do a task", description, tags: ["code", "shell", "files"] }],
  };
}
