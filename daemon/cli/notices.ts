export const UNCONFINED =
  "Commands run unconfined, with your whole account: a workspace limits where they start, not what they touch.";

export const HOW_TO_PAIR =
  "Get an invite with `farhand machine invite`, then run `farhand-daemon pair INVITE --workspace DIR` here.";
