import { z } from "zod";

export const RemoteServerView = z
  .object({
    name: z.string(),
    host: z.string().describe("Of its URL, whose path may hold a key."),
    signIn: z
      .enum(["token", "signed_in", "needed", "none"])
      .describe("`token`: it has a token_env. `needed`: it has refused a call. `none`: it hasn't asked for a sign-in."),
  })
  .meta({ id: "RemoteServerView" });
export type RemoteServerView = z.infer<typeof RemoteServerView>;

export const BegunSignInView = z
  .object({
    url: z.string().describe("The page to open in a browser."),
    redirectUrl: z.string().describe("Where the provider then sends the browser."),
    expiresInSeconds: z.number(),
  })
  .meta({ id: "BegunSignInView" });
export type BegunSignInView = z.infer<typeof BegunSignInView>;

export const SignedInView = z
  .object({ refreshes: z.boolean().describe("The provider gave a refresh token.") })
  .meta({ id: "SignedInView" });
export type SignedInView = z.infer<typeof SignedInView>;

export const SignedOutView = z
  .object({
    wasSignedIn: z.boolean(),
    revoked: z.boolean().describe("The provider has revoked the tokens too."),
  })
  .meta({ id: "SignedOutView" });
export type SignedOutView = z.infer<typeof SignedOutView>;
