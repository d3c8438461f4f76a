import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { mock } from "node:test";
import { systemClock } from "../../../src/lib/system-clock.ts";
import { diagnosticsFiles } from "../../../src/service/runs/diagnostics-files.ts";

const DAY_MS = 86_400_000;

describe("systemClock", () => {
  let calls;
  const count = () => calls++;

  beforeEach(() => {
    calls = 0;
    mock.timers.enable({ apis: ["setTimeout", "setImmediate", "Date"] });
  });
  afterEach(() => mock.timers.reset());

  it("waits longer than one of Node's timers can", () => {
    systemClock.after(60 * DAY_MS, count);
    for (let day = 1; day < 60; day++) mock.timers.tick(DAY_MS);
    assert.equal(calls, 0);
    mock.timers.tick(DAY_MS);
    assert.equal(calls, 1);
  });

  it("cancels a long wait part of the way through", () => {
    const cancel = systemClock.after(60 * DAY_MS, count);
    mock.timers.tick(30 * DAY_MS);
    cancel();
    mock.timers.tick(60 * DAY_MS);
    assert.equal(calls, 0);
  });

  it("never calls back at once", () => {
    systemClock.after(0, count);
    systemClock.after(0, count)();
    assert.equal(calls, 0);
    mock.timers.tick(0);
    assert.equal(calls, 1);
  });
});

describe("diagnosticsFiles", () => {
  let cwd;
  beforeEach(() => (cwd = mkdtempSync(join(tmpdir(), "diagnostics-"))));
  afterEach(() => rmSync(cwd, { recursive: true }));

  it("saves a file that only its owner can read", async () => {
    const path = await diagnosticsFiles({ env: {}, cwd }).save("workers.txt", "console log");
    assert.equal(path, ".node-rollout/evidence/workers.txt");
    assert.equal(readFileSync(join(cwd, path), "utf8"), "console log");
    assert.equal(statSync(join(cwd, path)).mode & 0o077, 0);
  });

  it("stays inside the folder that the environment names", async () => {
    const path = await diagnosticsFiles({ env: { NODE_ROLLOUT_EVIDENCE_DIR: "logs" }, cwd }).save("../a/b", "");
    assert.equal(path, "logs/__a_b");
  });

  it("names the variable if it cannot write", async () => {
    const file = await diagnosticsFiles({ env: {}, cwd }).save("file", "");
    const saving = diagnosticsFiles({ env: { NODE_ROLLOUT_EVIDENCE_DIR: file }, cwd }).save("a", "");
    await assert.rejects(saving, /Set NODE_ROLLOUT_EVIDENCE_DIR/);
  });
});
