/** Starts an interactive shell. Jobs are set up for nobody being at the keyboard, so this undoes that. */
export const SHELL_LINE =
  "unset PAGER GIT_PAGER MANPAGER EDITOR VISUAL GIT_EDITOR GIT_TERMINAL_PROMPT GH_PROMPT_DISABLED; exec bash -i";
