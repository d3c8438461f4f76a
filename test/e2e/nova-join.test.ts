import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parsePool } from "../../src/config/schema/pool.ts";
import { planPools } from "../../src/service/plan/plan.ts";
import { joinConfigurationOf } from "../sandbox/cluster/kubeadm.ts";
import { violations } from "../sandbox/referee/index.ts";
import { deployment } from "../sandbox/workloads.ts";
import { describeDraining, sandbox, startRun } from "../support/draining.ts";
import { assertUntouched, assertWhole, POOL_LABEL, sorted } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { assertNoTokenLeft, tokensIn } from "../support/join-tokens.ts";
import { bindRoles, rolesTo, USERS } from "../support/rights.ts";

const MINUTE = 60_000;
const TAINT = { key: "example.com/gpu", effect: "PreferNoSchedule" };
const ROLE = "node-role.kubernetes.io/control-plane";
const access = { cluster: "edge" };

const config = (rest = {}) => ({
  ...{ image: "old", flavor: "m1.large", size: 2, taints: [TAINT] },
  nova: { networks: ["private"], join: "kubeadm", userData: "#!/bin/sh\necho prepared\n" },
  ...rest,
});

describeDraining("a Nova pool that joins with kubeadm", () => {
  const test = story("gives each boot a token of its own, with the least rights, and leaves none behind");
  const envOf = (purpose) => ({ ...sandbox.env, KUBECONFIG: sandbox.cluster.kubeconfigOf(USERS[purpose]) });
  const workers = () => sandbox.servers.list().filter(({ name }) => name !== "master");
  const tokenOf = (server) => joinConfigurationOf(server).discovery.bootstrapToken.token;
  const liveTokens = async () => sorted((await tokensIn(sandbox.cluster.api)).map(({ token }) => token));
  const [runs, usedTokens] = [[], new Set()];

  function start(rest) {
    const env = { ...envOf("apply"), NODE_ROLLOUT_EVIDENCE_DIR: join(sandbox.dir, "join-evidence") };
    runs.push(startRun(config(rest), { access, env }));
    return runs.at(-1);
  }

  async function judge(limits = {}) {
    const record = await sandbox.referee.record();
    assert.deepEqual(violations(record, { keptKeys: [POOL_LABEL, TAINT.key], ...limits }), []);
    await assertNoTokenLeft(sandbox.cluster.api);
    for (const server of workers()) usedTokens.add(tokenOf(server));
    await sandbox.referee.start();
    return record;
  }

  test.step("refuses missing rights and another kind of cluster, and changes nothing", async () => {
    const { api, kubeadm } = sandbox.cluster;
    await sandbox.novaScenario({
      servers: [{ name: "master", nodeLabels: { [ROLE]: "" }, nodeTaints: [{ key: ROLE, effect: "NoSchedule" }] }],
      timing: { bootMs: 50, removeMs: 20, podStartMs: 50, podStopMs: 20 },
    });
    await bindRoles(api, "apply");
    const refusal = await start().ends("refused");
    assert.match(refusal, /nova.join: needs a cluster that kubeadm has set up.*kube-system\/kubeadm-config/);
    assert.match(refusal, /nova.join: needs the right to create and delete Secrets in kube-system/);
    await kubeadm.init();
    assert.match(await start().ends("refused"), /needs the right to get ConfigMap kube-public\/cluster-info/);
    assertUntouched(await judge());
  });

  test.step("is planned by an account that has no right over Secrets", async () => {
    await bindRoles(sandbox.cluster.api, "plan", [...rolesTo("plan"), ...rolesTo("join").slice(0, 2)]);
    const specs = [parsePool("workers", config())];
    const [plan] = (await planPools({ access, env: envOf("plan"), cwd: sandbox.dir, specs })).pools;
    assert.deepEqual([plan.verdict, plan.blockers], ["ready", []]);
    assertUntouched(await judge());
  });

  test.step("leaves booting servers their tokens when it is cut short, and the next run deletes them", async () => {
    await bindRoles(sandbox.cluster.api, "apply", rolesTo("join"));
    const [resume, startedAt] = [sandbox.servers.pause(), Date.now()];
    const first = start();
    await first.until("both servers to be asked for", () => workers().length === 2);
    await first.interrupt();
    assert.deepEqual(await liveTokens(), sorted(new Set(workers().map(tokenOf))));
    // The runs of these tests have a bootTimeout of 10m.
    for (const { expires } of await tokensIn(sandbox.cluster.api))
      assert.ok(expires > startedAt + 19 * MINUTE && expires <= Date.now() + 20 * MINUTE);
    const stored = JSON.stringify(await sandbox.cluster.api.list("ConfigMap"));
    for (const token of await liveTokens()) assert.ok(!stored.includes(token.slice(7)));
    resume();
    await start().ends("done");
    assert.equal((await judge()).serversRequested, 2);
    assert.deepEqual(workers()[0].nodeTaints, [TAINT]);
  });

  test.step("deletes each token as its node joins, and that of a server which fails to build", async () => {
    await sandbox.deploy([deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })]);
    await sandbox.referee.start();
    const image = sandbox.cloud.addImage({ name: "new" });
    const hold = sandbox.cluster.kubelets.holdReady();
    sandbox.cloud.faults.failNextServers = 1;
    const run = start({ image });
    await run.until("a pod to move", () => hold.held().length > 0);
    await run.until("the tokens to go", async () => (await liveTokens()).length === 0);
    hold.release();
    await run.ends("done");
    const record = await judge({ maxServers: 4, minReadyNodes: 2, proveFirst: true });
    assert.equal(record.serversRequested, 3);
    assertWhole(record);
  });

  test.step("rolls back an image that never joins, and shows its token nowhere", async () => {
    const image = sandbox.cloud.addImage({ name: "broken", behaviour: { node: "absent", echoesUserData: true } });
    const secrets = [];
    const remember = (server) => secrets.push(tokenOf(server).slice(7));
    sandbox.servers.on("requested", remember);
    await start({ image, rollout: { bootTimeout: "12s" } })
      .ends("rolledBack")
      .finally(() => sandbox.servers.off("requested", remember));
    await judge({ minReadyNodes: 2 });
    const folder = join(sandbox.dir, "join-evidence");
    const files = await Promise.all((await readdir(folder)).map((name) => readFile(join(folder, name), "utf8")));
    assert.match(files.join(), /cloud-init: .*JoinConfiguration/);
    const decoded = files.join().replace(/(?<=cloud-init: )[A-Za-z0-9+/]{76}$/gm, (line) => atob(line));
    const shown = [...files, decoded, ...runs.flatMap(({ transcript }) => transcript)].join();
    assert.ok(secrets.length > 0);
    for (const secret of secrets) assert.ok(!shown.includes(secret));
  });

  test.step("rebuilds each server with a fresh token", async () => {
    const [image, ids] = [sandbox.cloud.addImage({ name: "newer" }), workers().map(({ id }) => id)];
    await start({ image, inPlace: { method: "rebuild" } }).ends("done");
    assert.deepEqual(
      workers().map(({ id, imageId }) => [id, imageId]),
      ids.map((id) => [id, image]),
    );
    assertWhole(await judge({ minReadyNodes: 1 }));
    assert.equal(usedTokens.size, 6);
  });
});
