/** The plugin, as a user has it: installed from the tarball, with programs in a folder outside the checkout. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { parse, stringify } from "yaml";
import { fromPack, run } from "../integration/package-project.ts";
import { CHECKOUT, inheritedVariables, pulumiVariables, QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, DESTROY, pool, sorted, TIMING, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const TYPE = "node-rollout:index:NodePool";
const TOOLS = join(CHECKOUT, ".tools");
const WEB = { namespace: "default", name: "web" };

describe("the plugin", () => {
  const rig = useRig();
  let folder, env, stackEnv;

  const addImage = (name, behaviour = {}) => rig.sandbox.cloud.addImage({ name, behaviour });
  const stored = async () =>
    ((await rig.stack.exportState()).deployment.resources ?? []).filter(({ type }) => type === TYPE);
  const allowEvictions = (maxUnavailable) =>
    rig.sandbox.cluster.api.patch("PodDisruptionBudget", WEB, { spec: { maxUnavailable } });
  const inStack = (program, args, more = {}) => run(program, args, rig.stack.folder, { ...env, ...more });

  /** Some commands run in the stack's folder, so that needs the program too. */
  async function writeProgram(text) {
    for (const dir of [join(folder, "program"), rig.stack?.folder].filter(Boolean))
      await writeFile(join(dir, "Pulumi.yaml"), text);
  }

  async function begin(options) {
    const program = await readFile(join(CHECKOUT, "examples/yaml/Pulumi.yaml"), "utf8");
    await rig.stack?.dispose();
    rig.stack = undefined;
    await writeProgram(program);
    rig.scenario = await rig.sandbox.scenario({ ...options, timing: TIMING });
    const given = { ...QUICK_START, ...rig.sandbox.env };
    const PATH = [join(folder, "bin"), pulumiVariables(folder).PATH].join(delimiter);
    stackEnv = { ...given, PATH };
    rig.stack = await Stack.create({ programDir: join(folder, "program"), env: stackEnv });
    env = { ...inheritedVariables(), ...rig.stack.variables, ...given, PATH };
    await writeProgram(program);
  }

  before(async () => {
    folder = await mkdtemp(join(tmpdir(), "node-rollout-plugin-"));
    for (const name of ["tarball", "program"]) await mkdir(join(folder, name));
    await run("npm", ["install", "--global", "--prefix", folder, await fromPack(join(folder, "tarball"))], folder);
  });
  after(() => rm(folder, { recursive: true, force: true }));

  describe("with examples/yaml", () => {
    const configure = (image) => rig.stack.setConfig({ cluster: "prod", image, size: 2, soak: "0s" });
    const test = story("imports a group, shows a blocker, bumps the image and destroys the pool @main");

    before(() =>
      begin({
        groups: [{ name: "default-worker", size: 2 }],
        workloads: [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })],
      }),
    );

    test.step("imports the group with the arguments that adopt it, and changes nothing", async () => {
      await configure(rig.scenario.imageId);
      const out = join(folder, "imported.yaml");
      const args = ["import", TYPE, "workers", "prod/default-worker", "--yes", "--skip-preview", "--out", out];
      const { output, record } = await rig.run(args);
      assert.doesNotMatch(output, /failed to validate/);
      assert.deepEqual(parse(await readFile(out, "utf8")).resources.workers.properties, {
        name: "workers",
        cluster: "prod",
        adopt: "default-worker",
        image: rig.scenario.imageId,
        flavor: "m1.large",
        size: 2,
      });
      assertUntouched(record);
      assert.deepEqual(await rig.journals(), []);
    });

    test.step("adopts it with no node moved, after which nothing is left to change", async () => {
      assertUntouched((await rig.run(UP)).record);
      const nodes = sorted(rig.scenario.nodes["default-worker"]);
      assert.deepEqual(await rig.nodeNamesOf("workers"), nodes);
      assert.deepEqual(await rig.stack.outputs(), { generation: "default-worker", nodes });
      assert.doesNotMatch((await rig.run(["preview", "--expect-no-changes"])).output, /NodePool \(workers\)/);
    });

    test.step("shows in another stack's preview that the pool is taken", async () => {
      const other = await Stack.create({ programDir: join(folder, "program"), name: "other", env: stackEnv });
      try {
        await other.setConfig({ cluster: "prod", image: rig.scenario.imageId, size: 2, soak: "0s" });
        assert.match((await other.run(["preview"])).output, /Pool workers is BLOCKED.*already belongs to/s);
      } finally {
        await other.dispose();
      }
    });

    test.step("is found in the stack's state by the command", async () => {
      const status = JSON.parse(await inStack("node-rollout", ["status", "--stack", rig.stack.name, "--json"]));
      assert.deepEqual(
        status.pools.map(({ name }) => name),
        ["workers"],
      );
    });

    test.step("fails the preview of a misspelt image", async () => {
      await configure("nwe");
      const { code, output } = await rig.start(["preview"]).done;
      assert.notEqual(code, 0, output);
      assert.match(output, /NodePool "workers", argument image: .*nwe/);
    });

    test.step("shows a blocker in the plan of an update, which the policy pack judges too", async () => {
      addImage("new");
      await Promise.all([configure("new"), allowEvictions(0)]);
      const pack = join(folder, "lib/node_modules/pulumi-node-rollout/policies");
      const { output, record } = await rig.run(["preview", "--policy-pack", pack]);
      assert.match(output, /warning: Pool workers is BLOCKED.*BLOCKER .*PodDisruptionBudget default\/web/s);
      assert.match(output, /1 to update/);
      assert.match(output, /Pool workers has image: new, a name.* Set it to [0-9a-f-]{36}\./);
      assertUntouched(record);
    });

    test.step("replaces every node once the budget allows it, showing progress", async () => {
      await allowEvictions(1);
      const { output, record } = await rig.run(UP, { limits: { maxServers: 3, minReadyNodes: 2, proveFirst: true } });
      assert.match(output, /NodePool workers .*booting: .*draining: /s);
      assertWhole(record);
      const [{ outputs }] = await stored();
      assert.notEqual(outputs.imageId, rig.scenario.imageId);
      await rig.assertSettled("workers", outputs.imageId, 2);
      assert.deepEqual([outputs.lastRollout.outcome, outputs.lastRollout.nodesAdded], ["completed", 2]);
    });

    test.step("drains and deletes the pool", async () => {
      for (const kind of ["PodDisruptionBudget", "Deployment"]) await rig.sandbox.cluster.api.delete(kind, WEB);
      const pods = () => rig.sandbox.cluster.api.list("Pod", { namespace: "default" });
      await until("the pods, which fit nowhere else, to be gone", async () => (await pods()).length === 0);
      assert.equal((await rig.run(DESTROY)).record.removals.length, 2);
      assert.deepEqual([rig.workers(), await rig.journals(), await stored()], [[], [], []]);
    });
  });

  describe("with two pools", () => {
    const TOKEN = "unmarked-credential";
    const hooks = { postRollout: [{ run: ["true"], env: { TOKEN } }] };
    let kubeconfig;

    function declare(images, rollout = {}) {
      const resources = Object.entries(images).map(([name, image]) => {
        const properties = {
          cluster: "prod",
          kubeconfig,
          ...pool(image, 1, { hooks, nodeLabels: { role: name }, rollout }),
        };
        return [name, { type: TYPE, properties }];
      });
      const program = { name: "nodes", runtime: "yaml", resources: Object.fromEntries(resources) };
      return writeProgram(stringify(program, { aliasDuplicateObjects: false }));
    }

    async function assertNoPlainSecret() {
      const state = JSON.stringify(await rig.stack.exportState());
      assert.match(state, /ciphertext/);
      for (const secret of [TOKEN, "current-context"]) assert.ok(!state.includes(secret), `The state holds ${secret}.`);
    }

    /** Resolves to the command once it has asked for a server. */
    async function startUp() {
      const up = rig.start(UP);
      await Promise.race([once(rig.sandbox.servers, "requested"), up.done.then(({ output }) => assert.fail(output))]);
      return up;
    }

    before(async () => {
      await begin({ groups: [{ name: "default-worker", size: 1 }] });
      kubeconfig = await readFile(rig.sandbox.env.KUBECONFIG, "utf8");
    });

    const test = story("forgets no server and stores no secret through a kill, a Ctrl-C, a blocker and a failure");

    test.step("previews a pool in full, and one that needs its output in part", async () => {
      const resources = {
        apps: {
          type: TYPE,
          properties: {
            cluster: "prod",
            ...pool("old", 1, { magnumLabels: { inherited: null }, rollout: { maxSurge: 1 } }),
          },
        },
        batch: { type: TYPE, properties: { cluster: "prod", ...pool("${apps.imageId}", 1) } },
      };
      await writeProgram(stringify({ name: "nodes", runtime: "yaml", resources }));
      const { output } = await rig.run(["preview"]);
      assert.match(output, /Pool apps: create/);
      assert.match(output, /Partial plan: pool batch has an input that is not known yet/);
    });

    test.step("refuses a setting for the provider, which it would otherwise ignore", async () => {
      await rig.stack.setConfig({ "node-rollout:cloud": "other" });
      const { code, output } = await rig.start(["preview"]).done;
      assert.notEqual(code, 0, output);
      assert.match(output, /takes no config. Remove cloud /);
      await rig.stack.setConfig({});
    });

    test.step("keeps the servers of a killed first update through a destroy, which warns of them", async () => {
      // No server may become ready before its update is stopped.
      rig.sandbox.servers.timing.bootMs = 5000;
      await declare({ apps: "old" });
      const up = await startUp();
      up.kill("SIGKILL");
      await up.done;
      await rig.stack.cancel();
      await until("the plugin to free the lock", async () => !(await rig.lease()), 20_000);
      await assertNoPlainSecret();
      assert.match((await rig.start(DESTROY).done).output, /NodePool::apps, interrupted while creating/);
      assert.equal(rig.workers().length, 2);
    });

    test.step("records a pool whose first update is stopped with Ctrl-C", async () => {
      await declare({ batch: "old" });
      const up = await startUp();
      up.kill("SIGINT");
      const { output } = await up.done;
      const [{ outputs, initErrors }] = await stored();
      assert.deepEqual([outputs.name, outputs.phase, initErrors?.length], ["batch", "unfinished", 1], output);
      assert.equal(await rig.lease(), undefined);
      await assertNoPlainSecret();
    });

    test.step("takes up the servers of both", async () => {
      rig.sandbox.servers.timing.bootMs = TIMING.bootMs;
      await declare({ apps: "old", batch: "old" });
      assert.equal((await rig.run(UP, { limits: { maxServers: 3, keptKeys: ["role"] } })).record.serversRequested, 0);
      for (const name of ["apps", "batch"]) await rig.assertSettled(name, rig.scenario.imageId, 1);
      await assertNoPlainSecret();
    });

    test.step("starts neither pool if one is blocked", async () => {
      const web = deployment("web", {
        replicas: 1,
        spec: { nodeSelector: { role: "batch" } },
        budget: { maxUnavailable: 0 },
      });
      await rig.sandbox.deploy(web);
      addImage("new");
      await declare({ apps: "new", batch: "new" });
      const { output, record } = await rig.run(UP, { fails: true });
      assert.match(output, /NodePool "batch".*PodDisruptionBudget default\/web/);
      assertUntouched(record);
    });

    test.step("stores the outcome of a rollback, and finds drift on a refresh", async () => {
      await declare(
        { apps: addImage("broken", { node: "not-ready" }), batch: "old" },
        { readyTimeout: "3s", bootTimeout: "6s" },
      );
      assert.match((await rig.run(UP, { fails: true })).output, /rolled back/);
      const [name] = await rig.nodeNamesOf("batch");
      await rig.sandbox.cluster.api.patch("Node", { name }, { metadata: { labels: { "node-rollout/pool": null } } });
      const { output } = await rig.run(["refresh", "--yes", "--skip-preview"]);
      assert.match(output, new RegExp(`warning: .*missing .*${name}.*"pulumi up" repairs`));
      const { outputs } = (await stored()).find(({ urn }) => urn.endsWith("::apps"));
      assert.equal(outputs.lastRollout.outcome, "rolledBack");
      await assertNoPlainSecret();
    });

    test.step("repairs the drift, and loses no server to a replacement", async () => {
      await declare({ apps: "old", batch: "old" });
      const { urn, id } = (await stored()).find(({ urn }) => urn.endsWith("::apps"));
      const { output, record } = await rig.run([...UP, "--replace", urn]);
      assertUntouched(record);
      assert.doesNotMatch(output, /diff: .*hooks/);
      assert.notEqual((await stored()).find((resource) => resource.urn === urn).id, id);
      for (const name of ["apps", "batch"]) await rig.assertSettled(name, rig.scenario.imageId, 1);
    });
  });

  describe("with the SDKs that Pulumi generates from its schema", () => {
    const configure = (image) => rig.stack.setConfig({ cluster: "prod", image, size: 1, soak: "0s" });
    const test = story("adopts a pool from Python, and bumps its image from Go");
    let sdks;

    before(() => begin({ groups: [{ name: "default-worker", size: 1 }] }));

    test.step("generates them", async () => {
      sdks = join(folder, "module/sdk");
      // Given a name and not a path, newer releases of Pulumi would ask their public registry.
      const generate = 'pulumi package get-schema "$(command -v pulumi-resource-node-rollout)" | "$0" "$1"';
      await inStack("sh", ["-c", generate, join(TOOLS, "pulumi-languages/generate-sdk"), sdks]);
    });

    test.step("runs examples/python", async () => {
      await configure(rig.scenario.imageId);
      const args = [join(import.meta.dirname, "sdk-programs/run.py"), join(CHECKOUT, "examples/python/__main__.py")];
      const [python, PYTHONPATH] = [join(TOOLS, "pulumi-python/bin/python"), join(folder, "site-packages")];
      const offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"];
      await inStack(python, ["-m", "pip", "install", ...offline, "--target", PYTHONPATH, join(sdks, "python")]);
      await inStack(python, [...args, rig.stack.name], { PYTHONPATH });
      const nodes = rig.scenario.nodes["default-worker"];
      assert.deepEqual(await rig.stack.outputs(), { generation: "default-worker", nodes });
    });

    test.step("runs the same program in Go", async () => {
      const module = join(folder, "module");
      for (const file of ["go.mod", "go.sum"])
        await copyFile(join(CHECKOUT, "scripts/pulumi-languages", file), join(module, file));
      await copyFile(join(import.meta.dirname, "sdk-programs/main.go"), join(module, "main.go"));
      await run("go", ["build", "-o", "program", "."], module, { ...process.env, CGO_ENABLED: "0" });
      const image = addImage("new");
      await configure(image);
      await inStack(join(module, "program"), [rig.stack.name]);
      await rig.assertSettled("workers", image, 1);
      assert.deepEqual(await rig.stack.outputs(), { nodes: await rig.nodeNamesOf("workers"), nodesAdded: 1 });
    });
  });
});
