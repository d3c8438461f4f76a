import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readConfigSource } from "../../../src/cli/config-source.ts";

const cwd = join(import.meta.dirname, "../../../examples");
const poolsOf = async (spec) => (await readConfigSource({ spec }, { cwd })).pools();

describe("the examples for single machines", () => {
  it("replace/ is a valid spec", async () => {
    assert.equal((await poolsOf("replace/spec.yaml"))[0].spec.rollout.soak, 0);
  });

  it("control-plane/ puts the workers after the control plane", async () => {
    const [control, workers] = await poolsOf("control-plane/Pulumi.prod.yaml");
    assert.deepEqual([control.spec.controlPlane.etcd.port, workers.dependsOn], [2379, ["control"]]);
  });

  it("in-place/ has a hook that rebases and reboots the node over ssh", async () => {
    const [metal, { spec }] = await poolsOf("in-place/Pulumi.prod.yaml");
    assert.equal(metal.spec.inPlace.method, "rebuild");
    const bin = mkdtempSync(join(tmpdir(), "ssh-"));
    try {
      writeFileSync(join(bin, "ssh"), '#!/bin/sh\nprintf "%s\\n" "$*" >> "$0.log"\n', { mode: 0o755 });
      const [program, ...args] = spec.hooks.update[0].run;
      const context = { NODE_ROLLOUT_ADDRESSES: "192.0.2.5,192.0.2.6", NODE_ROLLOUT_VERSION: spec.inPlace.version };
      execFileSync(program, args, { cwd: join(cwd, "in-place"), env: { PATH: bin, ...context } });
      const sent = readFileSync(join(bin, "ssh.log"), "utf8");
      assert.match(sent, /core@192\.0\.2\.5 .*rpm-ostree rebase \S+node:42\.20250914\.3\.0'\n.*systemctl reboot\n$/);
    } finally {
      rmSync(bin, { recursive: true });
    }
  });
});
