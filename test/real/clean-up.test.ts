import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { childNamesOf, parentCgroup } from "./stack/cgroups.ts";

const LAUNCHER = `
  import { supervise } from "${join(CHECKOUT, "scripts/run/on-real-stack.js")}";
  console.log("launcher", process.pid);
  process.exitCode = await supervise("node", ["${join(import.meta.dirname, "one-server.ts")}"]);`;

const namespaces = () => execFileSync("lsns", ["--noheadings", "--output=NS"], { encoding: "utf8" });
const childOf = (pid) => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));

// A process of the stack would show as a namespace.
const traces = () => ({
  namespaces: namespaces(),
  mounts: readFileSync("/proc/self/mountinfo", "utf8"),
  cgroups: childNamesOf(parentCgroup()),
});

describe("a real stack with a running pod", () => {
  let npm;
  // The launcher stops its stack when its parent dies, so a test that fails leaves none running.
  afterEach(() => npm?.kill("SIGKILL"));

  const endings = {
    "Ctrl-C": () => process.kill(-npm.pid, "SIGINT"),
    "a kill of its whole process group": () => process.kill(-npm.pid, "SIGKILL"),
    "a kill of npm alone": () => process.kill(npm.pid, "SIGKILL"),
    "a kill of its supervisor": (launcher) => process.kill(childOf(launcher), "SIGKILL"),
  };
  for (const [ending, end] of Object.entries(endings)) {
    it(`leaves no process, mount, cgroup or namespace after ${ending}`, async () => {
      const before = traces();
      npm = spawn("sh", ["-c", 'node --input-type=module -e "$0"; :', LAUNCHER], { detached: true });
      let output = "";
      for (const stream of [npm.stdout, npm.stderr]) stream.on("data", (text) => (output += text));
      const hasBooted = () => output.includes("The pod runs") || npm.exitCode !== null;
      await until("the server to run its pod", hasBooted, 500_000);
      const during = traces();
      assert.notDeepEqual(during.namespaces, before.namespaces, output);
      assert.notDeepEqual(during.cgroups, before.cgroups);

      end(Number(/launcher (\d+)/.exec(output)[1]));
      // Every process of the launcher's and of the supervisor's holds this pipe.
      await once(npm.stdout, "close");
      await until("the traces to go", () => isDeepStrictEqual(traces(), before)).catch(() => undefined);
      assert.deepEqual(traces(), before);
    });
  }

  it("says that it needs root, before it installs anything", () => {
    const script = `
      import { runOnRealStack } from "${join(CHECKOUT, "scripts/run/on-real-stack.js")}";
      process.setuid("nobody");
      await runOnRealStack("true", []).catch((error) => console.log(error.message));`;
    const { stdout } = spawnSync("node", ["--input-type=module", "-e", script], { encoding: "utf8" });
    assert.match(stdout, /^the real stack needs root/);
  });
});
