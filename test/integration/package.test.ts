import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../sandbox/daemon.ts";
import { startSandbox } from "../sandbox/index.ts";
import { CHECKOUT, inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { story } from "../support/independence.ts";
import { createProject, fromGit, fromPack, INSTALLED, run } from "./package-project.ts";

const TOKEN = "token-for-a-hook";
const NO_PREVIEW = ["--yes", "--skip-preview"];

const PROGRAM = `
import * as pulumi from "@pulumi/pulumi";
import { NodePool, type NodePoolArgs } from "pulumi-node-rollout";

const config = new pulumi.Config();
const args: NodePoolArgs = {
  cluster: "prod",
  image: pulumi.output(config.get("image") ?? "old"),
  flavor: "m1.large",
  size: 2,
  adopt: "default-worker",
  renamedFrom: config.get("renamedFrom"),
  rollout: { soak: "0s" },
  hooks: { preRollout: [{ shell: config.get("hook") ?? "true", env: { TOKEN: pulumi.secret("${TOKEN}") } }] },
};
export const { generation, imageId, nodes, lastRollout } = new NodePool(config.get("name") ?? "workers", args);
`;

describe("the package, installed in an empty project", function () {
  this.timeout(600_000);
  let folder;
  let gitProject;
  let programDir;
  let sandbox;
  let scenario;
  let stack;
  let newImage;

  async function succeed(args, options = {}): Promise<string> {
    const { code, output } = await stack.run(args, options);
    assert.equal(code, 0, output);
    return output;
  }

  const serverIds = () => sandbox.servers.list().map(({ id }) => id);

  async function assertStateIsClean() {
    const { resources } = (await stack.exportState()).deployment;
    // Pulumi's own record of where each resource was declared is left out.
    const state = JSON.stringify(resources.map(({ inputs, outputs, initErrors }) => [inputs, outputs, initErrors]));
    for (const text of [TOKEN, programDir, CHECKOUT, sandbox.dir, sandbox.cloud.credentials.password]) {
      assert.ok(!state.includes(text), `the state holds ${text}: ${state}`);
    }
  }

  /** One update shows the library, the provider and the policy pack at work, since each costs seconds. */
  async function assertEverythingRuns(image: string, imageId: string) {
    await stack.setConfig({ image });
    const output = await succeed(["up", ...NO_PREVIEW, "--policy-pack", `${INSTALLED}/policies`]);
    assert.match(output, /workers .*proven/);
    assert.match(output, /advisory.*pin-images-by-id|pin-images-by-id.*advisory/);
    const { lastRollout, ...outputs } = await stack.outputs();
    assert.deepEqual([outputs.imageId, lastRollout.outcome, lastRollout.nodesRemoved], [imageId, "completed", 2]);
    const env = { ...inheritedVariables(), ...sandbox.env };
    const status = await run("node_modules/.bin/node-rollout", ["status", "--cluster", "prod"], programDir, env);
    assert.ok(status.includes(outputs.generation), status);
    for (const file of ["terraform/go.mod", "terraform/internal/provider/schema.json", "examples/ci/comment.mjs"]) {
      assert.ok(existsSync(join(programDir, INSTALLED, file)), `${file} is not in the package`);
    }
  }

  before(async () => {
    folder = mkdtempSync(join(tmpdir(), "node-rollout-package-"));
    // The install from git is slow, so it goes on beside the first steps.
    gitProject = createProject(join(folder, "git"), PROGRAM, fromGit);
    gitProject.catch(() => undefined);
    const packProject = createProject(join(folder, "pack"), PROGRAM, fromPack);
    packProject.catch(() => undefined);
    sandbox = await startSandbox();
    programDir = await packProject;
    scenario = await sandbox.scenario({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })],
    });
    newImage = sandbox.cloud.addImage({ name: "new" });
    stack = await Stack.create({ programDir, env: sandbox.env });
  });
  after(async () => {
    await Promise.allSettled([stack?.dispose(), sandbox?.stop(), gitProject]);
    rmSync(folder, { recursive: true, force: true });
  });

  it("has types that the program compiles against", () => {
    const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "index.ts"];
    const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
    const { status, stdout } = spawnSync(process.execPath, [tsc, ...options], { cwd: programDir, encoding: "utf8" });
    assert.equal(status, 0, stdout);
  });

  const test = story("runs a pool from its adoption to its destruction");

  test.step("adopts a group, and has outputs", async () => {
    await succeed(["up", ...NO_PREVIEW]);
    const { generation, imageId, nodes } = await stack.outputs();
    assert.deepEqual([generation, imageId], ["default-worker", scenario.imageId]);
    assert.deepEqual(nodes, scenario.nodes["default-worker"].toSorted());
  });

  test.step("keeps secrets and paths out of the state of a failed update", async () => {
    await stack.setConfig({ image: "new", hook: "false" });
    const { code, output } = await stack.run(["up", ...NO_PREVIEW]);
    assert.notEqual(code, 0);
    assert.match(output, /preRollout hook/);
    await assertStateIsClean();
  });

  test.step("runs a rollout, the policy pack and the command, from npm pack", async () => {
    await assertEverythingRuns("next", sandbox.cloud.addImage({ name: "next" }));
  });

  test.step("runs them from a git URL too", async () => {
    // That project takes the first one's place, and so inherits its stack.
    rmSync(programDir, { recursive: true });
    renameSync(await gitProject, programDir);
    await assertEverythingRuns("new", newImage);
  });

  test.step("finds no change after an upgrade of the package, a refresh, and a second image of the same name", async () => {
    const manifest = join(programDir, INSTALLED, "package.json");
    writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, "utf8")), version: "99.0.0" }));
    sandbox.cloud.addImage({ name: "new" });
    await succeed(["up", ...NO_PREVIEW, "--refresh", "--expect-no-changes"]);
    await assertStateIsClean();
  });

  test.step("keeps its servers through a replacement and a rename, even with a forced delete", async () => {
    const before = serverIds();
    const env = { NODE_ROLLOUT_ON_DELETE: "force" };
    assert.match(await succeed(["up", ...NO_PREVIEW, "--replace", "**:Rollout::workers"], { env }), /1 replaced/);
    await stack.setConfig({ image: "new", name: "general", renamedFrom: "workers" });
    assert.match(await succeed(["up", ...NO_PREVIEW], { env }), /3 deleted/);
    assert.deepEqual(serverIds(), before);
    assert.deepEqual(
      violations(await sandbox.referee.record(), { maxServers: 4, keptKeys: ["node-rollout/pool"] }),
      [],
    );
  });

  test.step("is destroyed with Kubernetes out of reach, but only by force", async () => {
    const KUBECONFIG = join(programDir, "unreachable.yaml");
    const reachable = readFileSync(sandbox.cluster.kubeconfig, "utf8");
    writeFileSync(KUBECONFIG, reachable.replace(/127\.0\.0\.1:\d+/, `127.0.0.1:${await freePort()}`));
    const before = serverIds();
    const refused = await stack.run(["destroy", ...NO_PREVIEW], { env: { KUBECONFIG } });
    assert.notEqual(refused.code, 0);
    assert.match(refused.output, /argument onDelete: .*NODE_ROLLOUT_ON_DELETE/);
    assert.deepEqual(serverIds(), before);

    const output = await succeed(["destroy", ...NO_PREVIEW], { env: { KUBECONFIG, NODE_ROLLOUT_ON_DELETE: "force" } });
    assert.match(output, /Rollout general .*warning: Pool general is deleted without Kubernetes/);
    await until("the master alone to be left", () => serverIds().length === 1);
  });
});
