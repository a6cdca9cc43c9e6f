export const DEFAULT_REDIRECT_URL = "http://127.0.0.1:7422/callback";

/** A remote MCP server, as farhand.toml or a plugin declares it. */
export interface RemoteServer {
  name: string;
  url: string;
  /** A fixed bearer token. A server that has one is never signed in to. */
  token: string | undefined;
  /** A plugin's own headers, and the owner's values in them or in the URL. */
  extra?: { headers: Record<string, string>; secrets: string[] };
  /** Whether tasks with an outsider's trust may use this server. */
  outsiders: boolean;
  oauth: {
    /** If undefined, the brain registers itself as a client at each sign-in. */
    clientId: string | undefined;
    clientSecret: string | undefined;
    /** If undefined, the brain requests the scopes that the server asks for. */
    scopes: string[] | undefined;
    redirectUrl: string;
  };
}
