export const HOW_TO_PAIR =
  "Get an invite with `farhand machine invite`, then run `farhand-daemon pair INVITE --workspace DIR` here.";
