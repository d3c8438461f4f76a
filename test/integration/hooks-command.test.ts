import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createHookRunner } from "../../src/hooks/index.ts";
import { until } from "../sandbox/until.ts";
import { CONTEXT, hook } from "../unit/hooks/fixtures.ts";

describe("a command hook", () => {
  let cwd: string;
  let stop: AbortController;
  beforeEach(() => {
    cwd = mkdtempSync(join(tmpdir(), "hook-"));
    stop = new AbortController();
  });
  afterEach(() => {
    stop.abort();
    rmSync(cwd, { recursive: true });
  });

  const run = (written, env = {}, context = CONTEXT) =>
    createHookRunner({ env: { PATH: process.env.PATH, ...env }, cwd, signal: stop.signal, firstRetryMs: 1 }).run(
      hook(written),
      context,
    );
  const read = (name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8").trim() : "");

  /** A process that nobody has reaped yet still answers a signal, so ask for its state. */
  const isRunning = (pid) =>
    /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim());

  it("gets its context on standard input and in variables, and its arguments untouched by a shell", async () => {
    writeFileSync(join(cwd, "hook.sh"), '#!/bin/sh\ncat > input\nenv > variables\necho "$1" > argument\n', {
      mode: 0o755,
    });
    const inherited = { KEPT: "yes", MODE: "outer", NODE_ROLLOUT_REASON: "stale" };
    assert.deepEqual(await run({ run: ["./hook.sh", "$KEPT; *"], env: { MODE: "own" } }, inherited), { ok: true });
    assert.deepEqual(JSON.parse(read("input")), CONTEXT);
    assert.equal(read("argument"), "$KEPT; *");
    const variables = read("variables")
      .split("\n")
      .filter((line) => /^(NODE_ROLLOUT_|KEPT|MODE)/.test(line));
    assert.deepEqual(variables.sort(), [
      "KEPT=yes",
      "MODE=own",
      "NODE_ROLLOUT_CLUSTER=prod",
      "NODE_ROLLOUT_EVENT=preDrain",
      "NODE_ROLLOUT_IDEMPOTENCY_KEY=key-1",
      "NODE_ROLLOUT_NODE=node-1",
      "NODE_ROLLOUT_POOL=workers",
      "NODE_ROLLOUT_ROLLING_BACK=false",
    ]);
  });

  it("runs nothing that its context says, with a shell or without", async () => {
    const text = "$(touch ran) `touch ran`; touch ran";
    const context = { ...CONTEXT, reason: text, generation: text, node: text };
    const shell = 'echo $NODE_ROLLOUT_NODE "$NODE_ROLLOUT_REASON" {{node}} > said';
    assert.deepEqual(await run({ shell }, {}, context), { ok: true });
    assert.equal(read("said"), `${text} ${text} {{node}}`);
    assert.deepEqual(await run({ run: ["echo", text, "{{node}}"] }, {}, context), { ok: true });
    assert.equal((await run({ run: ["true; touch ran"] }, {}, context)).ok, false);
    assert.equal(existsSync(join(cwd, "ran")), false);
  });

  it("need not read a context of any size", async () => {
    assert.deepEqual(await run({ run: ["true"] }, {}, { ...CONTEXT, reason: "\0x".repeat(500_000) }), { ok: true });
  });

  it("is retried, and its failure names it and quotes it without secrets", async () => {
    const shell = 'echo try >> tries; echo "refused $OS_PASSWORD" >&2; exit 3';
    const { message, output } = await run({ shell, retries: 2 }, { OS_PASSWORD: "hunter2" });
    const failure = 'The preDrain hook sh -c "echo …" for node node-1 exited with status 3. It was tried 3 times.';
    assert.deepEqual([message, output], [failure, "  refused [secret]"]);
    assert.equal(read("tries"), "try\ntry\ntry");
  });

  it("may print without limit", async () => {
    const { output } = await run({ shell: "yes | head -c 20000000; echo end; exit 1" });
    assert.match(output, /^( {2}y\n){9} {2}end$/);
  });

  it("says how to fix a program that does not start", async () => {
    writeFileSync(join(cwd, "plain.sh"), "true");
    assert.match((await run({ run: ["./plain.sh"] })).message, /EACCES.*Make it executable/);
    assert.match((await run({ run: ["./absent.sh"] })).message, /ENOENT.*on PATH or relative to/);
    assert.match((await run({ run: ["echo hello"] })).message, /an item of its own/);
  });

  it("fails at its timeout, even if it then exits with 0", async () => {
    const { message } = await run({ shell: "trap 'exit 0' TERM; sleep 300 & wait", timeout: "200ms" });
    assert.match(message, /did not finish within 200ms/);
  });

  it("is asked to stop, and then killed with all that it started", async () => {
    const stubborn = `sh -c 'trap "" TERM; echo $$ > pid; exec sleep 300'`;
    const running = run({ shell: `trap 'echo yes > asked; exit' TERM; ${stubborn} & wait` });
    const pid = await until("the child", () => read("pid") || undefined);
    assert.ok(isRunning(pid));
    stop.abort(new Error("stopped"));
    await assert.rejects(running, /stopped/);
    await until("the child to end", () => !isRunning(pid));
    assert.equal(read("asked"), "yes");
  });

  it("is asked to stop, and then killed, when its runner is killed", async () => {
    const shell = `read -r _; trap 'echo yes > asked' TERM; exec >/dev/null 2>&1; echo $$ > pid; while :; do sleep 1; done`;
    const program = `
      import { createHookRunner } from ${JSON.stringify(import.meta.resolve("../../src/hooks/index.ts"))};
      const runner = createHookRunner({ env: process.env, cwd: ".", signal: new AbortController().signal });
      await runner.run(${JSON.stringify(hook({ shell }))}, {});`;
    const runner = spawn(process.execPath, ["--input-type=module", "--eval", program], { cwd, stdio: "ignore" });
    const pid = await until("the hook", () => read("pid") || undefined);
    assert.ok(isRunning(pid));
    runner.kill("SIGKILL");
    await until("the hook to end", () => !isRunning(pid));
    assert.equal(read("asked"), "yes");
  });

  it("is done when it exits, though a process that it left holds its output open", async () => {
    assert.deepEqual(await run({ shell: "sleep 300 & echo $! > pid" }), { ok: true });
    assert.ok(isRunning(read("pid")));
    process.kill(Number(read("pid")));
  });

  it("does not start once the rollout has stopped", async () => {
    stop.abort(new Error("stopped"));
    await assert.rejects(run({ shell: "echo yes > ran" }), /stopped/);
    assert.equal(read("ran"), "");
  });
});
