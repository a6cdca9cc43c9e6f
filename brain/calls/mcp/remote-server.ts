/** A remote MCP server, as farhand.toml declares it. */
export interface RemoteServer {
  name: string;
  url: string;
  /** A fixed bearer token. A server that has one is never signed in to. */
  token: string | undefined;
  /** Tasks that rest on an outsider's word may use it. */
  outsiders: boolean;
  oauth: {
    /** Left out: the brain registers itself at each sign-in. */
    clientId: string | undefined;
    clientSecret: string | undefined;
    /** Left out: the scopes that the server asks for. */
    scopes: string[] | undefined;
    redirectUrl: string;
  };
}
