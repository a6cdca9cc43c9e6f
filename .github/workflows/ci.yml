name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 90 || 25 }}
    strategy:
      fail-fast: false
      matrix:
        node: [20, 24]
    steps:
      - uses: actions/checkout@v5
        with:
          # A test builds the released daemon from its commit.
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
      - name: Let the sandbox use user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Root installs the system packages, and runs the tests that need a systemd and a second user.
      # The weekly run adds the slow cases.
      - run: sudo env "PATH=$PATH" THOROUGH=${{ github.event_name == 'schedule' && '1' || '' }} .ci/run

  # Real jobs through the keeper, sandbox, proxy and folder program of each system.
  doctor:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 10
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Install the sandbox, and let it use user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap socat
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - run: node dist/daemon/farhand-daemon.js doctor --thorough

  # Most tests need Linux's sandbox or its programs. These are the ones that don't, and the real service manager's.
  others:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 25
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - run: npm test -- tests/unit/brain tests/unit/models tests/e2e/tokens.test.ts tests/e2e/this-system.test.ts
        env:
          USE_REAL_SERVICE_MANAGER: "1"
      # It needs a disk that folds case.
      - run: npm test -- tests/e2e/file-name-case.test.ts
        if: runner.os == 'macOS'

  executables:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - run: npm run package
      - run: release/farhand-daemon status
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: farhand-daemon-${{ runner.os }}-${{ runner.arch }}
          path: release/
          if-no-files-found: error
