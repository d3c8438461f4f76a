/** Logging in, finding a cluster and polling it, against the real Keystone and Magnum. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { MagnumDriver } from "../../src/drivers/magnum/driver.ts";
import { NovaPoolDriver } from "../../src/drivers/nova/driver.ts";
import { metadataFor } from "../../src/drivers/nova/server-metadata.ts";
import { startCloud } from "../sandbox/cloud/index.ts";
import { TOOLS } from "../sandbox/cloud/python.ts";
import { OIDC_ACCOUNTS } from "../sandbox/federation/identity-provider.ts";
import { startFederation } from "../sandbox/federation/index.ts";
import { bootByHand } from "../sandbox/nova-scenario.ts";
import { Servers } from "../sandbox/servers.ts";
import { until } from "../sandbox/until.ts";
import { isFieldError, serverIdsIn } from "../unit/clients/openstack/support.ts";

describe("an OpenStack connection", () => {
  const servers = new Servers();
  const connections = [];
  let dir, cloud, openstack, oldImage;

  async function connect(options = {}) {
    const signal = new AbortController().signal;
    const connection = await connectOpenStack({ env: { HOME: dir, ...cloud.env }, cwd: dir, signal, ...options });
    connections.push(connection);
    return connection;
  }

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "openstack-"));
    cloud = await startCloud({ dir, servers });
  });

  beforeEach(async () => {
    await cloud.reset();
    oldImage = cloud.addImage({ name: "old" });
    openstack = await connect();
  });

  afterEach(() => Promise.all(connections.splice(0).map((connection) => connection.close())));

  after(async () => {
    await cloud?.stop();
    servers.clear();
    await rm(dir, { recursive: true, force: true });
  });

  describe("logging in", () => {
    function variables() {
      const { authUrl, username, password, projectName, applicationCredential } = cloud.credentials;
      const shared = { HOME: dir, OS_AUTH_URL: authUrl.replace("/v3", "") };
      return {
        password: { ...shared, OS_USERNAME: username, OS_PASSWORD: password, OS_PROJECT_NAME: projectName },
        credential: {
          ...shared,
          OS_APPLICATION_CREDENTIAL_ID: applicationCredential.id,
          OS_APPLICATION_CREDENTIAL_SECRET: applicationCredential.secret,
        },
      };
    }

    it("works by password and by application credential, from clouds.yaml and from variables", async () => {
      await cloud.createCluster({ name: "prod", driver: "heat", imageId: oldImage });
      const { password, credential } = variables();
      const ways = [
        {},
        { cloud: cloud.credentials.applicationCredential.cloud },
        { env: password },
        { env: credential },
      ];
      for (const way of ways) assert.deepEqual(await (await connect(way)).listClusterNames(), ["prod"]);
    });

    it("explains wrong credentials without quoting them", async () => {
      const { password, credential } = variables();
      const cases = [
        [{ ...password, OS_PASSWORD: "wrong-s3cret" }, /401 to the password from the OS_\* .* Check the user name/],
        [{ ...credential, OS_APPLICATION_CREDENTIAL_SECRET: "wrong-s3cret" }, /Check the credential's id and secret/],
        [{ ...credential, OS_APPLICATION_CREDENTIAL_ID: "unknown" }, /the credential's id and secret/],
      ];
      for (const [env, message] of cases) {
        await assert.rejects(connect({ env }), (error) => {
          assert.doesNotMatch(inspect(error, { depth: null }), /s3cret|sandbox-credential-secret/);
          return isFieldError("cloud", message)(error);
        });
      }
      const elsewhere = await connect({ region: "Mars" });
      await assert.rejects(elsewhere.listClusterNames(), isFieldError("region", /Choose one of RegionOne/));
    });

    it("outlasts its token", async () => {
      await cloud.setTokenLifetime(3);
      const brief = await connect();
      await cloud.setTokenLifetime(3600);
      await brief.listClusterNames();
      await delay(3000);
      assert.deepEqual(await brief.listClusterNames(), []);
    });
  });

  describe("logging in by OpenID Connect or OAuth 2.0", () => {
    const [PASSWORD, CLIENT, OAUTH2] = ["v3oidcpassword", "v3oidcclientcredentials", "v3oauth2clientcredential"];
    let federation;
    before(async () => (federation = await startFederation(cloud.credentials.authUrl)));
    after(() => federation?.stop());

    function variables(auth_type, changes = {}) {
      const settings = Object.entries({ auth_type, ...federation.logins[auth_type], ...changes });
      return { HOME: dir, ...Object.fromEntries(settings.map(([key, value]) => [`OS_${key.toUpperCase()}`, value])) };
    }

    it("works from clouds.yaml and from variables", async () => {
      await cloud.createCluster({ name: "prod", driver: "heat", imageId: oldImage });
      const file = join(dir, "federated.json");
      const entries = Object.entries(federation.logins).map(([auth_type, auth]) => [auth_type, { auth_type, auth }]);
      await writeFile(file, JSON.stringify({ clouds: Object.fromEntries(entries) }));
      const ways = [PASSWORD, CLIENT, OAUTH2].flatMap((type) => [
        { cloud: type, env: { HOME: dir, OS_CLIENT_CONFIG_FILE: file } },
        { env: variables(type) },
      ]);
      ways.push(
        { env: variables(PASSWORD, { client_id: OIDC_ACCOUNTS.publicClientId, client_secret: "" }) },
        { env: variables(CLIENT, { access_token_type: "id_token" }) },
      );
      for (const way of ways) {
        const connection = await connect(way);
        assert.deepEqual(await connection.listClusterNames(), ["prod"]);
        assert.deepEqual(
          new Set(await serverIdsIn(connection.clients.nova)),
          new Set(servers.list().map(({ id }) => id)),
        );
      }
    });

    it("reaches the project that the openstack command reaches", async () => {
      const env = variables(PASSWORD);
      const command = promisify(execFile)(join(TOOLS, "bin/openstack"), ["token", "issue", "-f", "json"], {
        env,
        cwd: dir,
      });
      assert.equal((await connect({ env })).projectId, JSON.parse((await command).stdout).project_id);
    });

    it("asks the identity provider again when the token runs out", async () => {
      const connection = await connect({ env: variables(CLIENT) });
      const { grants } = federation.provider;
      const before = grants.length;
      await cloud.setTokenLifetime(10 * 3600);
      // The simulated Nova runs in this process, so two hours pass for it too.
      const { now } = Date;
      Date.now = () => now() + 2 * 3_600_000;
      try {
        await Promise.all([serverIdsIn(connection.clients.nova), serverIdsIn(connection.clients.nova)]);
      } finally {
        Date.now = now;
      }
      assert.deepEqual(grants.slice(before), ["client_credentials"]);
    });

    const refusals = [
      [
        PASSWORD,
        { password: "wrong-s3cret" },
        /identity provider .* 400 \(invalid_grant\) .* Check username and password/,
      ],
      [CLIENT, { client_secret: "wrong-s3cret" }, /401 \(invalid_client\) .* Check client_id and client_secret/],
      [CLIENT, { client_id: OIDC_ACCOUNTS.publicClientId, client_secret: "" }, /may use the client_credentials grant/],
      [CLIENT, { openid_scope: "everything" }, /invalid_scope.* Set openid_scope/],
      [CLIENT, { openid_scope: "profile", access_token_type: "id_token" }, /has no id_token.* openid in openid_scope/],
      [CLIENT, { identity_provider: "other" }, /Keystone at .*other.* Check identity_provider, protocol/],
      [CLIENT, { protocol: "saml2" }, /Keystone at .*saml2.* Check identity_provider, protocol/],
      [PASSWORD, OIDC_ACCOUNTS.guest, /401 .* Keystone's mapping covers this user/],
      [PASSWORD, { project_name: "lab" }, /401 .* Check the project and its domain/],
      [OAUTH2, { oauth2_client_secret: "wrong-s3cret" }, /401 .* Check oauth2_client_id and oauth2_client_secret/],
    ];
    for (const [type, changes, message] of refusals) {
      it(`explains a refused ${Object.keys(changes).join(" and ")} of ${type}, and quotes no secret`, async () => {
        await assert.rejects(connect({ env: variables(type, changes) }), (error) => {
          const shown = inspect(error, { depth: null });
          assert.doesNotMatch(shown, /s3cret|sandbox-\w+-(secret|password)|gAAAA/);
          assert.ok(!federation.provider.tokens.some((token) => shown.includes(token)));
          return isFieldError("cloud", message)(error);
        });
      });
    }
  });

  describe("polling a project with 200 other servers", () => {
    const drivers = {
      async Magnum() {
        const groups = [{ name: "default-worker", size: 2 }];
        await cloud.createCluster({ name: "prod", driver: "heat", imageId: oldImage, groups });
        return MagnumDriver.open(openstack.clients, await openstack.findCluster("prod"));
      },
      Nova() {
        const metadata = metadataFor({ cluster: "prod", pool: "workers", group: "workers-a" });
        for (const name of ["prod-a", "prod-b", "by-hand"])
          bootByHand(cloud.compute, { name, imageId: oldImage, metadata });
        return new NovaPoolDriver(openstack.clients, { cluster: "prod", project: openstack.projectId }, "prod");
      },
    };

    for (const [kind, open] of Object.entries(drivers)) {
      it(`reads the details of a ${kind} cluster's three servers alone, and sees one stop`, async () => {
        const driver = await open();
        const [{ id }] = servers.list();
        for (let index = 0; index < 200; index++)
          bootByHand(cloud.compute, { name: `other-${index}`, imageId: oldImage });
        await driver.observe([]);
        servers.stop(id);
        await until("the server to stop", () => servers.get(id).status === "SHUTOFF");

        const { session } = openstack;
        const send = session.send.bind(session);
        let details = 0;
        session.send = async (call) => {
          const reply = await send(call);
          details += [reply.json?.servers ?? reply.json?.server ?? []].flat().filter(({ status }) => status).length;
          return reply;
        };
        const { groups, serverIds } = await driver.observe([]);
        const members = [...groups.values()].flatMap((group) => group.members);
        assert.deepEqual([details, serverIds.size, members.find((member) => member.id === id).status], [3, 203, "off"]);
      });
    }
  });

  describe("looking up", () => {
    it("finds a cluster by uuid or by a name that only it has", async () => {
      const add = () => cloud.createCluster({ name: "prod", driver: "heat", imageId: oldImage });
      const { uuid } = await add();
      const found = await Promise.all(["prod", uuid, "nope", crypto.randomUUID()].map(openstack.findCluster));
      assert.deepEqual(found, [{ uuid, name: "prod" }, { uuid, name: "prod" }, undefined, undefined]);
      await add();
      await assert.rejects(openstack.findCluster("prod"), isFieldError("cluster", new RegExp(`2 clusters .*${uuid}`)));
    });
  });
});
