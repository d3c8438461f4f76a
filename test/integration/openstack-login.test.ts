/** Logging in and finding a cluster, against the real Keystone and Magnum. */
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { inspect } from "node:util";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { startCloud } from "../sandbox/cloud/index.ts";
import { Servers } from "../sandbox/servers.ts";
import { isFieldError } from "../unit/clients/openstack/support.ts";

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
