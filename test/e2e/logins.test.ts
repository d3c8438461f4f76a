import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ok, serve } from "../sandbox/cloud/http.ts";
import { OIDC_ACCOUNTS } from "../sandbox/federation/identity-provider.ts";
import { startFederation } from "../sandbox/federation/index.ts";
import { bootByHand } from "../sandbox/nova-scenario.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { leaks } from "../support/canaries.ts";
import { command } from "../support/command.ts";
import { assertWhole, pool, UP, useRig } from "../support/e2e.ts";

describe("a federated user in a large project", function () {
  this.timeout(600_000);
  const rig = useRig();
  let federation, hookServer;
  after(() => Promise.all([federation?.stop(), hookServer?.stop()]));

  it("rolls a pool for longer than a token lasts, and leaves no secret behind", async () => {
    const { cloud, cluster } = rig.sandbox;
    const workloads = [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })];
    await rig.begin({ groups: [{ name: "default-worker", size: 2 }], workloads });
    const imageId = cloud.addImage({ name: "unrelated", behaviour: { node: "absent" } });
    for (let index = 0; index < 60; index++) bootByHand(cloud.compute, { name: `other-${index}`, imageId });
    const newImage = cloud.addImage({ name: "new" });

    federation = await startFederation(cloud.credentials.authUrl);
    const { grants } = federation.provider;
    const { password, client_secret, ...auth } = federation.logins.v3oidcpassword;
    const file = join(rig.stack.folder, "clouds.json");
    await writeFile(file, JSON.stringify({ clouds: { sso: { auth_type: "v3oidcpassword", auth } } }));
    const env = {
      OS_CLIENT_CONFIG_FILE: file,
      OS_CLOUD: "sso",
      OS_PASSWORD: password,
      OS_CLIENT_SECRET: client_secret,
    };
    let renewed;
    hookServer = await serve({
      hold: async () => {
        const before = grants.length;
        await (renewed ??= until("a new login", () => grants.length > before, 120_000));
        return ok({});
      },
    });
    const hooks = {
      preDrain: [{ http: { url: `${hookServer.url}/hold` }, timeout: "3m" }],
      postDrain: [{ shell: 'echo "has $OS_CLIENT_SECRET"; false', onFailure: "continue" }],
    };
    const options = { env, counts: ({ name }) => /-node-\d+$/.test(name) };

    await rig.configure({ workers: pool("old", 2, { adopt: "default-worker", hooks }) });
    await command(rig, ["apply", "--stack", "sandbox"], { env: rig.stack.variables, cwd: rig.stack.folder });
    await cloud.setTokenLifetime(20);
    await rig.configure({ workers: pool("new", 2, { adopt: "default-worker", hooks }) });
    const { output, record } = await rig.run(UP, options);

    assertWhole(record);
    assert.equal(await renewed, true);
    await rig.assertSettled("workers", newImage, 2);
    assert.match(output, /has \[secret\]/);
    const canaries = {
      password,
      client: OIDC_ACCOUNTS.client.secret,
      keystone: "gAAAAA",
      ...federation.provider.tokens,
    };
    const { stdout: state } = await rig.stack.run(["stack", "export", "--show-secrets"]);
    const journals = JSON.stringify(await cluster.api.list("ConfigMap"));
    assert.deepEqual(leaks(canaries, { output, state, journals }), []);
  });
});
