import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { mock } from "node:test";
import { layoutOf } from "../../../scripts/setup/layout.js";

export function write(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text, { mode: 0o755 });
}

export const printing = (text: string) => `#!/bin/sh\necho "${text}"\n`;

/** Gives each test of the suite an empty checkout, and a PATH of two empty folders. */
export function useMachine() {
  const machine = { layout: layoutOf(""), env: { PATH: "" }, os: "linux", arch: "x64", first: "", second: "" };
  beforeEach(() => {
    const root = realpathSync(mkdtempSync(join(tmpdir(), "node-rollout-setup-")));
    const [first, second] = [join(root, "first"), join(root, "second")];
    const env = { PATH: `${first}:${second}` };
    Object.assign(machine, { layout: layoutOf(root), env, os: "linux", arch: "x64", first, second });
    mock.method(console, "error", () => undefined);
  });
  afterEach(() => {
    mock.restoreAll();
    rmSync(machine.layout.root, { recursive: true });
  });
  return machine;
}
