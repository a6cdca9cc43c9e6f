/** The folders of brain/, from the top down. A folder may import from its own row and from those below. */
const BRAIN_LAYERS = [
  ["cli", "api", "web"],
  ["roles"],
  ["connectors", "watchdog", "replicas"],
  ["loop"],
  ["tasks", "machines"],
  ["triggers", "memory"],
  ["sessions", "models"],
  ["store"],
];

const inBrain = (folders) => `^brain/(${folders.join("|")})/`;
const forbid = (name, from, to) => ({ name, severity: "error", from, to });

export default {
  forbidden: [
    forbid("no-cycles", {}, { circular: true }),
    forbid("no-unresolved-imports", {}, { couldNotResolve: true }),
    forbid("brain-never-imports-daemon", { path: "^brain/" }, { path: "^daemon/" }),
    forbid("daemon-never-imports-brain", { path: "^daemon/" }, { path: "^brain/" }),
    forbid("common-imports-neither-side", { path: "^common/" }, { path: "^(brain|daemon)/" }),
    forbid(
      "product-never-imports-tests-or-scripts",
      { path: "^(brain|common|daemon)/" },
      { path: "^(tests|scripts)/" },
    ),
    ...BRAIN_LAYERS.slice(1).map((layer, above) =>
      forbid(
        "brain-imports-only-downward",
        { path: inBrain(layer) },
        { path: inBrain(BRAIN_LAYERS.slice(0, above + 1).flat()) },
      ),
    ),
    // A file outside the layers would be a way around them.
    forbid("brain-files-belong-to-a-layer", {}, { path: "^brain/", pathNot: inBrain(BRAIN_LAYERS.flat()) }),
  ],
  options: {
    // TypeScript 7 has no parser that this tool can call. swc's sees type-only imports too.
    parser: "swc",
    // That parser takes no JSX here. The dashboard has a check of its own: it must bundle for a browser.
    exclude: { path: "^brain/web/" },
    doNotFollow: { path: "node_modules" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default", "types"] },
  },
};
