import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { planPools } from "../../src/service/plan/plan.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, statefulSet } from "../sandbox/workloads.ts";
import { assertUntouched, pool, useRig } from "../support/e2e.ts";
import { bindRoles, USERS } from "../support/rights.ts";

const STRICT = { namespace: "default", name: "strict" };

describe("planning with read-only credentials", () => {
  const rig = useRig();
  let readOnly;
  let image;

  const workers = (imageId) => pool(imageId, 2, { adopt: "default-worker" });
  const plan = (env = readOnly) =>
    planPools({
      access: { cluster: "prod" },
      specs: [parsePool("workers", workers(image))],
      env,
      cwd: rig.stack.folder,
    });

  async function kubernetesReader() {
    await bindRoles(rig.sandbox.cluster.api, "plan");
    return rig.sandbox.cluster.kubeconfigOf(USERS.plan);
  }

  /** An application credential that has the role `reader` alone. */
  async function keystoneReader() {
    const { OS_CLIENT_CONFIG_FILE, OS_CLOUD } = rig.sandbox.env;
    const cloud = parse(readFileSync(OS_CLIENT_CONFIG_FILE, "utf8")).clouds[OS_CLOUD];
    const { auth_url, username: name, password, project_name } = cloud.auth;
    const post = (path, body, headers = {}) =>
      fetch(`${auth_url.replace(/\/v3\/?$/, "")}/v3/${path}`, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify(body),
      });
    const domain = { id: "default" };
    const identity = { methods: ["password"], password: { user: { name, password, domain } } };
    const login = await post("auth/tokens", { auth: { identity, scope: { project: { name: project_name, domain } } } });
    const made = await post(
      `users/${(await login.json()).token.user.id}/application_credentials`,
      { application_credential: { name: "plan", roles: [{ name: "reader" }] } },
      { "x-auth-token": login.headers.get("x-subject-token") },
    );
    const { id, secret, roles } = (await made.json()).application_credential;
    assert.deepEqual(
      roles.map((role) => role.name),
      ["reader"],
    );
    const auth = { auth_url, application_credential_id: id, application_credential_secret: secret };
    const file = join(rig.stack.folder, "reader.yaml");
    writeFileSync(
      file,
      stringify({ clouds: { [OS_CLOUD]: { ...cloud, auth_type: "v3applicationcredential", auth } } }),
    );
    return file;
  }

  before(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [
        deployment("web", { replicas: 3, budget: { maxUnavailable: 1 } }),
        statefulSet("db", { volumes: true }),
        daemonSet("network"),
      ],
    });
    image = rig.sandbox.cloud.addImage({ name: "ubuntu-next" });
    readOnly = {
      ...rig.sandbox.env,
      KUBECONFIG: await kubernetesReader(),
      OS_CLIENT_CONFIG_FILE: await keystoneReader(),
    };
    await rig.up({ workers: workers(rig.scenario.imageId) });
  });

  afterEach(async () => {
    const { api, pods } = rig.sandbox.cluster;
    for (const kind of ["PodDisruptionBudget", "Deployment"]) await api.delete(kind, STRICT);
    await until("its pods to go", () => !pods.list().some(({ metadata }) => metadata.labels.app === STRICT.name));
  });

  it("shows the plan in a preview, and changes nothing", async () => {
    await rig.configure({ workers: workers(image) });
    const { output, record } = await rig.run(["preview"], { env: readOnly });
    assert.match(output, /Pool workers: replace its nodes, done after about/);
    assert.match(output, /Image +old \(\w+\) → ubuntu-next/);
    assert.match(output, /Pods to move +4, of 2 workloads/);
    assert.match(output, /Down while moving +StatefulSet default\/db/);
    assertUntouched(record);
    assert.equal(await rig.lease(), undefined);
  });

  it("is blocked by a budget that allows nothing", async () => {
    await rig.sandbox.deploy([deployment("strict", { replicas: 2, budget: { minAvailable: 2 } })]);
    const budget = () => rig.sandbox.cluster.api.get("PodDisruptionBudget", STRICT);
    await until("the budget's status", async () => (await budget()).status?.currentHealthy === 2);
    const { verdict, pools } = await plan();
    assert.equal(verdict, "blocked");
    assert.match(pools[0].blockers[0].message, /default\/strict.*Add a replica/);
  });

  it("is partial for an account that may read nothing", async () => {
    const { verdict, gaps, pools } = await plan({
      ...readOnly,
      KUBECONFIG: rig.sandbox.cluster.kubeconfigOf("guest-3"),
    });
    assert.deepEqual([verdict, pools[0].to.imageName], ["partial", "ubuntu-next"]);
    assert.match(gaps[0], /could not be read/);
  });
});
