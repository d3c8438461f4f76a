import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, relative } from "node:path";
import { parse, stringify } from "yaml";
import { selfSigned } from "../sandbox/cluster/certificate.ts";
import { joinScript } from "../sandbox/nova-scenario.ts";
import { deployment } from "../sandbox/workloads.ts";
import { leaks } from "../support/canaries.ts";
import { command } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { accountTo } from "../support/rights.ts";

const CLIENT = selfSigned("client");
const WRITTEN = {
  "join token": "abcdef.c4n4ryj01nt0ken",
  "user data": "c4n4ryUserData",
  "hook variable": "c4n4ryHookVariable",
  "hook header": "c4n4ryHookHeader",
  "hook URL": "c4n4ryHookUrl",
  "client key": CLIENT.key.split("\n")[2],
};
/** Every Fernet token starts so. */
const KEYSTONE_TOKEN = "gAAAAA";
const LIMITS = { maxServers: 2, minReadyNodes: 1, proveFirst: true };

/** A secret that the hook finds by itself, so that nothing could mask it. */
const FETCHED = "c4n4ry-fetched";

const INDISCREET = `
  test "$NODE_ROLLOUT_IMAGE_ID" != "$1" && exit
  echo "refused $OS_PASSWORD and $WEBHOOK"
  echo "fetched $(echo ${FETCHED.toUpperCase()} | tr A-Z a-z)"
  for secret in "$OS_PASSWORD" "$WEBHOOK" "me:$WEBHOOK"; do echo "$secret" | base64; done
  exit 1`;

describe("secrets, with the least rights to plan and to apply", () => {
  const rig = useRig();
  const accounts = {};
  const canaries = { ...WRITTEN, "Keystone token": KEYSTONE_TOKEN };
  /** By place, all that was written there. */
  const seen = {};
  const note = (place, text) => (seen[place] = `${seen[place] ?? ""}\n${text}`);
  const stops = [];
  const images = {};
  let echoUrl;

  /** The kubeconfig goes into the config as text, with a client key beside its token. */
  async function logIn(purpose) {
    const { KUBECONFIG, ...env } = await accountTo(rig.sandbox, purpose);
    const kubeconfig = parse(readFileSync(KUBECONFIG, "utf8"));
    const [{ user }] = kubeconfig.users;
    Object.assign(user, { "client-certificate-data": btoa(CLIENT.cert), "client-key-data": btoa(CLIENT.key) });
    Object.assign(canaries, { [`${purpose} password`]: env.OS_PASSWORD, [`${purpose} token`]: user.token });
    accounts[purpose] = { env: { ...env, KUBECONFIG: "/dev/null" }, kubeconfig: stringify(kubeconfig) };
  }

  /** Every secret is plain text in this config. Resolves with the account's environment. */
  async function configure(purpose, image) {
    const nova = {
      ...{ networks: ["private"], adopt: { servers: rig.nova.serverIds }, secrets: { token: WRITTEN["join token"] } },
      userData: `${joinScript("{{ secrets.token }}")}echo ${`${WRITTEN["user data"]} `.repeat(3)}> /etc/remark\n`,
    };
    const http = { url: `${echoUrl}?key=${WRITTEN["hook URL"]}`, headers: { "x-team": WRITTEN["hook header"] } };
    const hooks = {
      nodeReady: [{ run: ["sh", "-c", INDISCREET, "sh", images.broken], env: { WEBHOOK: WRITTEN["hook variable"] } }],
      preDrain: [{ http, onFailure: "continue" }],
    };
    const { env, kubeconfig } = accounts[purpose];
    await rig.configure({ workers: pool(image, 1, { nova, hooks }) }, { kubeconfig });
    return env;
  }

  async function pulumi(args, options) {
    const result = await rig.run(args, options);
    note(`pulumi ${args[0]}`, result.output);
    return result;
  }

  async function nodeRollout(args, login, options = {}) {
    const { folder: cwd, variables } = rig.stack;
    const folders = { NODE_ROLLOUT_EVIDENCE_DIR: join(cwd, "evidence"), NODE_ROLLOUT_REPORT_DIR: cwd };
    const env = { ...variables, ...folders, ...login };
    const result = await command(rig, [...args, "--stack", "sandbox"], { env, cwd, ...options });
    note(args.join(" "), result.output);
    return result;
  }

  before(async () => {
    const { cluster, cloud, servers } = rig.sandbox;
    const workloads = [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })];
    await rig.beginNova({ servers: [{ name: "by-hand" }], joinToken: WRITTEN["join token"], workloads });
    for (const name of ["new", "broken"]) images[name] = cloud.addImage({ name });
    cloud.addImage({ name: "talkative", behaviour: { echoesUserData: true, kubeletVersion: "v1.99.0" } });
    await logIn("plan");
    await logIn("apply");

    const echo = createServer(({ url, headers }, response) =>
      response.writeHead(500).end(`${url} ${headers["x-team"]}`),
    );
    await once(echo.listen(0, "127.0.0.1"), "listening");
    echoUrl = `http://127.0.0.1:${echo.address().port}/drain`;
    stops.push(() => echo.close());
    // Every version of each, as most of what a run writes is gone by its end.
    for (const kind of ["ConfigMap", "Lease", "Node", "Event", "Deployment"]) {
      stops.push((await cluster.api.watch(kind)).subscribe((object) => note(kind, JSON.stringify(object))));
    }
    servers.on("booted", (server) => note("server metadata", JSON.stringify(cloud.compute.placement(server).metadata)));
  });
  after(() => stops.forEach((stop) => stop()));

  const test = story("are in nothing that a plan, a rollout or a rollback writes");

  test.step("adopts, and then previews and plans with no right to write", async () => {
    await nodeRollout(["apply"], await configure("apply", "old"));
    const env = await configure("plan", "new");
    const { output, record } = await pulumi(["preview", "--diff"], { env });
    assertUntouched(record);
    assert.doesNotMatch(output, /could not be read|forbidden/i);
    for (const format of ["text", "markdown"]) await nodeRollout(["plan", "--format", format], env);
    const plan = JSON.parse((await nodeRollout(["plan", "--format", "json"], env)).output);
    assert.deepEqual([plan.gaps, plan.pools[0].verdict, plan.estimatedSeconds > 0], [[], "ready", true]);
  });

  test.step("rolls past a hook whose answer repeats its URL and headers", async () => {
    const { output, record } = await pulumi(UP, { env: await configure("apply", "new"), limits: LIMITS });
    assertWhole(record);
    await rig.assertSettled("workers", images.new, 1);
    assert.match(output, /was answered with 500/);
  });

  test.step("rolls back on a hook that prints its secrets", async () => {
    const { output } = await pulumi(UP, { env: await configure("apply", "broken"), fails: true, limits: LIMITS });
    assert.match(output, /refused \[secret\] and \[secret\]/);
    const { output: status } = await nodeRollout(["status"], await configure("plan", "broken"));
    assert.doesNotMatch(status, /cannot be read/);
  });

  test.step("rolls back from a server whose console shows its user data", async () => {
    const { output } = await nodeRollout(["apply"], await configure("apply", "talkative"), { code: 1, limits: LIMITS });
    assert.match(await rig.diagnostics(output), /Booting Linux.*cloud-init: \[secret\]/s);
  });

  test.step("has left none of them in any output, file, object or state", async () => {
    const { folder } = rig.stack;
    note("the exported state", JSON.stringify(await rig.stack.exportState()));
    for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
      const path = join(entry.parentPath, entry.name);
      // Pulumi's history quotes the config.
      const isConfig = path === rig.stack.configFile || entry.name.endsWith(".history.json");
      if (entry.isFile() && !isConfig) note(relative(folder, path), readFileSync(path, "utf8"));
    }
    assert.deepEqual(leaks(canaries, seen), []);

    assert.deepEqual(leaks({ output: FETCHED }, seen), ["output in pulumi up"]);

    assert.match(seen.ConfigMap, /nodeReady hook .* exited with status 1/);
    assert.match(seen.Event, /RolloutDrained/);
    assert.match(seen.Node, /node-rollout\/mark/);
    assert.match(seen.Lease, /node-rollout\/runner/);
    assert.match(seen["server metadata"], /node-rollout:group/);
    assert.match(seen["the exported state"], /ciphertext/);
    assert.match(Object.keys(seen).sort().join(), /evidence\/.*\.txt.*\.html/);
  });

  test.step("would have found them: in the decrypted state, in a login, and in base64 at any offset", async () => {
    const { stdout } = await rig.stack.run(["stack", "export", "--show-secrets"]);
    const stored = [...Object.keys(WRITTEN), "apply token"].map((name) => `${name} in state`);
    assert.deepEqual(leaks(canaries, { state: stdout }), stored);

    const { OS_AUTH_URL, OS_USER_ID: id, OS_PASSWORD: password } = accounts.plan.env;
    const body = JSON.stringify({
      auth: { identity: { methods: ["password"], password: { user: { id, password } } } },
    });
    const { headers } = await fetch(`${OS_AUTH_URL}/auth/tokens`, {
      ...{ method: "POST", headers: { "content-type": "application/json" }, body },
    });
    const reply = JSON.stringify([...headers]);
    assert.deepEqual(leaks(canaries, { body, reply }), ["plan password in body", "Keystone token in reply"]);

    for (const before of ["", "a", "ab"]) {
      const planted = `${seen["pulumi up"]}x${btoa(`${before}${WRITTEN["join token"]}\n`)}`;
      assert.deepEqual(leaks(canaries, { planted }), ["join token in planted"]);
    }
  });
});
