/** The folders of each program, from the top down. A folder may import only from those that come after it. */
const LAYERS = {
  brain: `
    cli
    server
    settings
    api
    roles
    connectors push watchdog replicas
    upkeep
    intake
    folders
    calls
    plugins
    loop tasks machines
    memory triggers
    threads
    sessions models
    store`,
  daemon: `
    cli
    service
    link
    runner
    keeper
    folders files projects
    sandbox egress approvals
    secrets audit limits
    policy
    processes jobs net`,
};

const forbid = (name, from, to) => ({ name, severity: "error", from, to });

function layerRules([program, layers]) {
  const folders = layers.trim().split(/\s+/);
  const inAny = (names) => `^${program}/(${names.join("|")})/`;
  return [
    ...folders
      .slice(1)
      .map((folder, above) =>
        forbid(
          `${program}-imports-only-downward`,
          { path: inAny([folder]) },
          { path: inAny(folders.slice(0, above + 1)) },
        ),
      ),
    // A file outside the layers would be a way around them.
    forbid(`${program}-files-belong-to-a-layer`, {}, { path: `^${program}/`, pathNot: inAny(folders) }),
  ];
}

export default {
  forbidden: [
    forbid("no-cycles", {}, { circular: true }),
    forbid("no-unresolved-imports", {}, { couldNotResolve: true }),
    forbid("brain-never-imports-daemon", { path: "^brain/" }, { path: "^daemon/" }),
    forbid("daemon-never-imports-brain", { path: "^daemon/" }, { path: "^(brain|clients)/" }),
    forbid("common-imports-neither-side", { path: "^common/" }, { path: "^(brain|clients|daemon)/" }),
    forbid("clients-import-only-common", { path: "^clients/" }, { path: "^(brain|daemon)/" }),
    forbid(
      "product-never-imports-tests-or-scripts",
      { path: "^(brain|clients|common|daemon)/" },
      { path: "^(tests|scripts)/" },
    ),
    ...Object.entries(LAYERS).flatMap(layerRules),
  ],
  options: {
    // TypeScript 7 has no parser that this tool can call. swc's sees type-only imports too.
    parser: "swc",
    // That parser takes no JSX here, so the dashboard's import rules are in biome.json.
    exclude: { path: "^brain/web/" },
    doNotFollow: { path: "node_modules" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default", "types"] },
  },
};
