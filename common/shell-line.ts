/** Starts an interactive shell. It first unsets the variables that make jobs non-interactive. */
export const SHELL_LINE =
  "unset PAGER GIT_PAGER MANPAGER EDITOR VISUAL GIT_EDITOR GIT_TERMINAL_PROMPT GH_PROMPT_DISABLED; exec bash -i";
