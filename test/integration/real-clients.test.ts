/** The same files and variables must lead us where they lead the real `openstack` and `kubectl`, or be refused. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { loadKubeconfig } from "../../src/clients/kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../../src/clients/kubernetes/kubeconfig/rest-config.ts";
import { Transport } from "../../src/clients/kubernetes/http/transport.ts";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { cloudCases } from "./real-clients/clouds.ts";
import { clusterCases } from "./real-clients/clusters.ts";
import { startServers } from "./real-clients/servers.ts";

const TOOLS = join(import.meta.dirname, "../../.tools");
const run = promisify(execFile);
const { signal } = new AbortController();
/** The cases' names are needed before the servers have addresses. */
const NOWHERE = { http: "", https: "", ca: "", otherCa: "", client: {} };

describe("beside the real clients", () => {
  let root, servers;
  before(async () => {
    root = mkdtempSync(join(tmpdir(), "real-clients-"));
    servers = await startServers();
  });
  after(() => {
    servers.stop();
    rmSync(root, { recursive: true });
  });

  /** Writes a case's files into a home folder of its own. */
  function settle({ files = {}, env = {} }, defaults = {}) {
    const home = mkdtempSync(join(root, "home-"));
    const cwd = join(home, "work");
    mkdirSync(cwd);
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(home, name)), { recursive: true });
      writeFileSync(join(home, name), content, { mode: 0o700 });
    }
    const set = Object.entries({ HOME: home, ...defaults, ...env }).filter(([, value]) => value !== "");
    return { cwd, env: Object.fromEntries(set.map(([name, value]) => [name, value.replaceAll("~", home)])) };
  }

  describe("a cloud", () => {
    const prepared = new Map();
    before(async () => {
      const cases = Object.entries(cloudCases(servers));
      const places = cases.map(([, form]) => settle(form, { OS_CLOUD: "prod" }));
      const script = join(import.meta.dirname, "real-clients/openstack-logins.py");
      const python = run(join(TOOLS, "openstack/bin/python"), [script], { cwd: root, env: { HOME: root } });
      python.child.stdin.end(JSON.stringify(places));
      const results = JSON.parse((await python).stdout);
      for (const [at, [name]] of cases.entries()) prepared.set(name, { place: places[at], real: results[at] });
    });

    async function logIn(place) {
      const cloud = await connectOpenStack({ ...place, signal });
      try {
        const compute = await cloud.session.endpoint({ name: "Nova", types: ["compute"], versionPath: "/v2.1" });
        const { json } = await cloud.session.send({
          service: "Nova",
          method: "GET",
          url: new URL(`${compute}/whoami`),
        });
        return { login: cloud.projectId, compute, bearer: json.authorization ?? "" };
      } finally {
        await cloud.close();
      }
    }

    for (const [name, { refused, alone, command }] of Object.entries(cloudCases(NOWHERE))) {
      it(`is ${refused ? "refused" : alone ? "found by us alone" : "the same"} with ${name}`, async () => {
        const { place, real } = prepared.get(name);
        if (refused) return assert.rejects(logIn(place), refused);
        const ours = await logIn(place);
        if (alone)
          return assert.deepEqual([typeof real.error, /ann@#default pw shop@/.test(ours.login)], ["string", true]);
        assert.deepEqual(ours, real);
        if (!command) return;
        const { stdout } = await run(join(TOOLS, "bin/openstack"), ["token", "issue", "-f", "json"], place);
        assert.equal(ours.login, JSON.parse(stdout).project_id);
      });
    }
  });

  describe("a cluster", () => {
    /** Relative paths in KUBECONFIG start at the process's working directory. */
    function profileAt({ cwd, env }, context) {
      const before = process.cwd();
      process.chdir(cwd);
      try {
        return restConfigOf(loadKubeconfig(undefined, env), context, env);
      } finally {
        process.chdir(before);
      }
    }

    /** Calls twice, and gives the second reply. */
    async function call(place, context) {
      const profile = profileAt(place, context);
      const transport = new Transport(profile, place.env);
      const whoami = () => transport.send({ method: "GET", path: "/whoami" }, signal);
      try {
        await whoami();
        return { profile, reply: await whoami() };
      } finally {
        await transport.close();
      }
    }

    for (const [name, { refused }] of Object.entries(clusterCases(NOWHERE))) {
      it(`is ${refused ? "refused by both" : "the same"} with ${name}`, async () => {
        const { context, reruns, ...form } = clusterCases(servers)[name];
        const [ourPlace, realPlace] = [settle(form, { RUNS: "~/runs" }), settle(form, { RUNS: "~/runs" })];
        // Left to itself, kubectl would fall back to localhost:8080.
        const env = { KUBECONFIG: join(realPlace.env.HOME, ".kube/config"), ...realPlace.env };
        const flags = context ? ["--context", context] : [];
        const kubectl = async (...args) =>
          JSON.parse((await run(join(TOOLS, "bin/kubectl"), [...args, ...flags], { ...realPlace, env })).stdout);
        async function real() {
          const view = await kubectl("config", "view", "--minify", "-o", "json");
          return { view, reply: await kubectl("get", "--raw", "/whoami") };
        }
        if (refused) {
          await assert.rejects(call(ourPlace, context), refused);
          return assert.rejects(real(), /Command failed/);
        }
        const [{ profile, reply }, { view, reply: realReply }] = await Promise.all([call(ourPlace, context), real()]);
        assert.deepEqual(reply, realReply);
        assert.deepEqual(
          [profile.cluster.name, profile.cluster.server, profile.user.name],
          [view.clusters[0].name, view.clusters[0].cluster.server, view.users[0].name],
        );
        if (!profile.user.exec) return;
        assert.equal(Number(readFileSync(ourPlace.env.RUNS, "utf8")), reruns ? 2 : 1);
      });
    }
  });
});
