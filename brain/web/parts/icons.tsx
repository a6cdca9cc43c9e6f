/** Line drawings on a grid of 24 by 24. */
const PATHS = {
  home: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-6l-5 4v-4H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
  tasks: "M3.5 7l2 2L9 5M3.5 17l2 2L9 15M13 7h8M13 17h8",
  machines: "M5 16V7a2 2 0 0 1 2-2h10a2 2 0 0 1 2 2v9zM2.5 19.5h19",
  usage: "M5 20v-7M12 20V4M19 20V9",
  triggers: "M13 3 5 13.5h6L10.5 21 19 10.5h-6z",
  trajectory: "M7 3v12a3 3 0 1 0 0 6 3 3 0 0 0 0-6M17 10a3 3 0 1 0 0-6 3 3 0 0 0 0 6c0 5-3 8-7 8",
  watchdog:
    "M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5c-2.5 4.5-5.5 6.5-9.5 6.5S5 16.5 2.5 12zM12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6",
  memory: "M8 3.5h8a2 2 0 0 1 2 2v15l-6-4-6 4v-15a2 2 0 0 1 2-2z",
  settings:
    "M3 7h10m5 0h3M3 17h3m5 0h10M15.5 4.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M8.5 14.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5",
  more: "M4 7h16M4 12h16M4 17h16",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h11m-4-4 4 4-4 4",
  next: "m9 6 6 6-6 6",
  back: "m15 6-6 6 6 6",
  check: "m5 12.5 4.5 4.5L19 7.5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 5 5",
  warning: "M12 4 2.5 20h19zM12 10v4m0 3v.01",
  mark: "M7 14.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M10.5 13.5 19 5m-7 0h7v7",
};

export type IconName = keyof typeof PATHS;

/** Decoration only: say the same in words beside it. */
export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
