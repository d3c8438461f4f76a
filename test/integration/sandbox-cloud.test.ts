import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { startCloud } from "../sandbox/cloud/index.ts";
import { Servers } from "../sandbox/servers.ts";
import { until } from "../sandbox/until.ts";

describe("the sandbox's cloud", function () {
  this.timeout(120_000);
  const servers = new Servers();
  let dir, cloud, session, blueImage, greenImage;

  async function logIn() {
    const { authUrl, username, password, projectId } = cloud.credentials;
    const user = { name: username, password, domain: { id: "default" } };
    const auth = { identity: { methods: ["password"], password: { user } }, scope: { project: { id: projectId } } };
    const response = await fetch(`${authUrl}/auth/tokens`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ auth }),
    });
    const { catalog } = (await response.json()).token;
    const urls = Object.fromEntries(catalog.map(({ type, endpoints }) => [type, endpoints[0].url]));
    return { token: response.headers.get("x-subject-token"), urls };
  }

  async function call(service, request, { body, version, token = session.token } = {}) {
    const [method, path] = request.split(" ");
    const response = await fetch(path.startsWith("http") ? path : session.urls[service] + path, {
      method,
      headers: {
        "X-Auth-Token": token,
        "Content-Type": "application/json",
        Accept: "application/json",
        ...(version && { "OpenStack-API-Version": `${service} ${version}` }),
      },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    return { status: response.status, body: text.startsWith("{") ? JSON.parse(text) : text };
  }

  const magnum = (request, body) => call("container-infra", request, { body, version: "1.10" });
  const group = async (name) => (await cloud.groups("prod")).find((found) => found.name === name);
  const names = ({ serverIds }) => serverIds.map((id) => servers.get(id).name);
  const indexes = (found) => names(found).map((name) => Number(name.split("-").at(-1)));

  async function cluster(driver, size, options = {}) {
    const groups = [{ name: "blue", size, ...options.blue }];
    await cloud.createCluster({ name: "prod", driver, imageId: blueImage, labels: options.labels, groups });
    return group("blue");
  }

  const reaches = (name, status, also = () => true) =>
    until(
      `${name} to be ${status}`,
      async () => {
        const found = await group(name);
        return found?.status === status && also(found) && found;
      },
      15_000,
    );

  async function addGreen(fields) {
    const reply = await magnum("POST /clusters/prod/nodegroups", { name: "green", image_id: greenImage, ...fields });
    assert.equal(reply.status, 202, JSON.stringify(reply.body));
  }

  async function resize(nodegroup, count, remove, status = "UPDATE_COMPLETE") {
    const body = { nodegroup, node_count: count, nodes_to_remove: remove };
    assert.equal((await magnum("POST /clusters/prod/actions/resize", body)).status, 202);
    return reaches(nodegroup, status, (found) => status === "UPDATE_FAILED" || found.count === count);
  }

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "sandbox-cloud-"));
    cloud = await startCloud({ dir, servers });
    session = await logIn();
  });

  beforeEach(async () => {
    await cloud.reset();
    Object.assign(servers.timing, { bootMs: 20, removeMs: 20 });
    blueImage = cloud.addImage({ name: "blue" });
    greenImage = cloud.addImage({ name: "green" });
  });

  after(async () => {
    await cloud?.stop();
    await rm(dir, { recursive: true, force: true });
  });

  describe("under the Heat driver", () => {
    it("boots a group's own image over the zones, and deletes the group with its servers", async () => {
      await cluster("heat", 1);
      cloud.zones = ["a", "b"];
      await addGreen({ node_count: 2, role: "gpu", flavor_id: "g1.large" });
      const [first, second] = (await reaches("green", "CREATE_COMPLETE")).serverIds.map((id) => servers.get(id));
      assert.match(first.name, /^prod-green-[a-z0-9]{12}-node-0$/);
      assert.deepEqual([first.imageId, first.flavor.name, first.zone, second.zone], [greenImage, "g1.large", "a", "b"]);
      assert.deepEqual(first.nodeLabels, {
        "magnum.openstack.org/nodegroup": "green",
        "magnum.openstack.org/role": "gpu",
      });
      assert.equal((await magnum("GET /clusters/prod/nodegroups/green")).body.node_addresses.length, 2);

      assert.equal((await magnum("DELETE /clusters/prod/nodegroups/green")).status, 204);
      await until("the group to go", async () => !(await group("green")));
      assert.equal(servers.get(first.id), undefined);
    });

    it("retires a named index, takes the highest for an unknown name, and reuses that one", async () => {
      const blue = await cluster("heat", 4);
      assert.deepEqual(indexes(await resize("blue", 3, [blue.serverIds[1]])), [0, 2, 3]);
      assert.deepEqual(indexes(await resize("blue", 2, [servers.get(blue.serverIds[0]).name])), [0, 2]);
      assert.deepEqual(indexes(await resize("blue", 3)), [0, 2, 3]);
    });

    it("fails a group over quota or with a server in ERROR, and retries failed members on an update", async () => {
      await cluster("heat", 1);
      cloud.quota = { instances: cloud.usage.instances + 1 };
      await addGreen({ node_count: 2 });
      assert.match((await reaches("green", "CREATE_FAILED")).statusReason, /Quota exceeded for instances/);
      cloud.quota = {};
      cloud.faults.failNextServers = 1;
      assert.match((await resize("green", 2, [], "UPDATE_FAILED")).statusReason, /No valid host/);
      assert.deepEqual(indexes(await resize("green", 2)), [0, 1]);
    });

    it("can leave a group in DELETE_IN_PROGRESS with its servers gone", async () => {
      await cluster("heat", 1);
      cloud.faults.stuckDelete = (name) => name === "blue";
      await magnum("DELETE /clusters/prod/nodegroups/blue");
      await reaches("blue", "DELETE_IN_PROGRESS", ({ serverIds }) => serverIds.length === 0);
      await resize("default-worker", 1);
      assert.equal((await group("blue")).status, "DELETE_IN_PROGRESS");
    });
  });

  for (const driver of ["heat", "vexxhost"]) {
    it(`takes a server group for each ${driver} group, even an empty one, and gives it back`, async () => {
      const blue = await cluster(driver, 2);
      const { compute } = cloud;
      const members = () => [...compute.serverGroups.keys()].map((id) => compute.membersOf(id).length).sort();
      assert.deepEqual(members(), [0, 1, blue.count]);
      cloud.quota = { serverGroups: 3 };
      await addGreen({ node_count: 1 });
      assert.match((await reaches("green", "CREATE_FAILED")).statusReason, /too many server groups/);
      await magnum("DELETE /clusters/prod/nodegroups/blue");
      await until("the group to go", async () => !(await group("blue")));
      assert.deepEqual(members(), [0, 1]);
    });
  }

  describe("once an image is retired", () => {
    for (const [retire, reason] of [
      ["deleteImage", /could not be found/],
      ["deactivateImage", /not deactivated/],
    ]) {
      it(`lets Heat empty a group but not shrink it, after ${retire}`, async () => {
        const blue = await cluster("heat", 2, { blue: { imageId: greenImage } });
        cloud[retire](greenImage);
        const failed = await resize("blue", 1, [], "UPDATE_FAILED");
        assert.match(failed.statusReason, reason);
        assert.deepEqual(failed.serverIds, blue.serverIds);
        assert.deepEqual((await resize("blue", 0)).serverIds, []);
      });
    }

    it("lets vexxhost delete a group but not empty it", async () => {
      const blue = await cluster("vexxhost", 1, { blue: { imageId: greenImage } });
      cloud.deleteImage(greenImage);
      assert.deepEqual((await resize("blue", 0, [], "UPDATE_FAILED")).serverIds, blue.serverIds);
      await magnum("DELETE /clusters/prod/nodegroups/blue");
      await until("the server to go", () => !servers.get(blue.serverIds[0]));
    });
  });

  it("fails a Heat group that has to remove a locked server, until it is unlocked", async () => {
    const [id] = (await cluster("heat", 1)).serverIds;
    cloud.lockServer(id);
    assert.match((await resize("blue", 0, [], "UPDATE_FAILED")).statusReason, /is locked/);
    cloud.unlockServer(id);
    assert.deepEqual((await resize("blue", 0)).serverIds, []);
  });

  describe("under the vexxhost driver", () => {
    it("treats names as a priority that outlasts the call", async () => {
      const blue = await cluster("vexxhost", 4);
      assert.match(names(blue)[0], /^kube-[a-z0-9]{5}-blue(-[a-z0-9]{5}){3}$/);
      assert.deepEqual((await resize("blue", 4, blue.serverIds.slice(1, 3))).serverIds, blue.serverIds);
      assert.deepEqual((await resize("blue", 2)).serverIds, [blue.serverIds[0], blue.serverIds[3]]);
    });

    it("stays in progress for a bad machine, which fails a resize that names servers", async () => {
      await cluster("vexxhost", 1);
      cloud.faults.failNextServers = 1;
      await addGreen({ node_count: 2 });
      const booted = ({ serverIds }) => servers.get(serverIds[1])?.status === "ACTIVE";
      const [, healthy] = (await reaches("green", "CREATE_IN_PROGRESS", booted)).serverIds;
      const failed = await resize("green", 1, [healthy], "UPDATE_FAILED");
      assert.deepEqual([failed.count, failed.statusReason], [2, "'providerID'"]);
      assert.deepEqual((await resize("green", 1)).serverIds, [healthy]);
    });

    it("ignores a resize when autoscaling is on, and rebuilds a server deleted by hand", async () => {
      const { serverIds } = await cluster("vexxhost", 2, { labels: { auto_scaling_enabled: "true" } });
      assert.deepEqual((await resize("blue", 0)).serverIds, serverIds);
      assert.equal((await call("compute", `DELETE /servers/${serverIds[0]}`)).status, 204);
      const replaced = (found) => found.serverIds.length === 2 && !found.serverIds.includes(serverIds[0]);
      assert.equal((await reaches("blue", "UPDATE_COMPLETE", replaced)).serverIds[0], serverIds[1]);
    });
  });

  describe("under the helm driver", () => {
    it("echoes a group's image but boots the template's", async () => {
      await cluster("helm", 1);
      await addGreen({ node_count: 1 });
      const green = await reaches("green", "CREATE_COMPLETE");
      const server = servers.get(green.serverIds[0]);
      assert.deepEqual([green.imageId, server.imageId], [greenImage, blueImage]);
      assert.match(server.name, /^prod-[a-z0-9]{12}-green(-[a-z0-9]{5}){2}$/);
      assert.deepEqual(server.nodeLabels, { "capi.stackhpc.com/node-group": "green" });
    });

    it("ignores names, and can reach zero", async () => {
      const blue = await cluster("helm", 3);
      const lastByName = blue.serverIds[names(blue).indexOf(names(blue).sort().at(-1))];
      await resize("blue", 2, [lastByName]);
      const shrunk = await reaches("blue", "UPDATE_COMPLETE", ({ serverIds }) => serverIds.length === 2);
      assert.ok(shrunk.serverIds.includes(lastByName));
      await resize("blue", 0);
      await reaches("blue", "UPDATE_COMPLETE", ({ serverIds }) => serverIds.length === 0);
    });

    it("rejects a minimum below 1 when autoscaling is on", async () => {
      const labels = { auto_scaling_enabled: "true", min_node_count: "1" };
      const groups = [{ name: "default-worker", size: 1 }];
      await cloud.createCluster({ name: "prod", driver: "helm", imageId: blueImage, labels, groups });
      await addGreen({ node_count: 1 });
      assert.match((await reaches("green", "CREATE_FAILED")).statusReason, /greater than or equal to 1/);
    });
  });

  describe("Magnum", () => {
    it("has a tainted master, holds a status that a test sets, and forgets a deleted cluster", async () => {
      await cluster("heat", 1);
      const master = servers.get((await group("default-master")).serverIds[0]);
      assert.deepEqual(master.nodeTaints, [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }]);
      await cloud.setClusterStatus("prod", "UPDATE_IN_PROGRESS");
      assert.equal((await magnum("GET /clusters/prod")).body.status, "UPDATE_IN_PROGRESS");
      await cloud.deleteCluster("prod");
      assert.equal((await magnum("GET /clusters/prod")).status, 404);
      assert.deepEqual(servers.list(), []);
    });

    for (const driver of ["heat", "helm"]) {
      it(`deletes a ${driver} cluster through its API`, async () => {
        await cluster(driver, 1);
        assert.equal((await magnum("DELETE /clusters/prod")).status, 204);
        await until("the cluster to go", async () => (await magnum("GET /clusters/prod")).status === 404, 15_000);
        assert.deepEqual(servers.list(), []);
      });
    }

    it("can act as an older release", async () => {
      await cloud.capMagnumVersion("1.9");
      const root = await call("container-infra", `GET ${new URL(session.urls["container-infra"]).origin}`);
      assert.equal(root.body.versions[0].max_version, "1.9");
      assert.equal((await magnum("GET /clusters")).status, 406);
    });
  });

  describe("Nova, Glance and Cinder", () => {
    it("page and filter servers, and follow the microversion", async () => {
      await cluster("heat", 3);
      cloud.setServerPageSize(2);
      const first = (await call("compute", "GET /servers/detail?name=blue-.*-node", { version: "2.47" })).body;
      const second = (await call("compute", `GET ${first.servers_links[0].href}`)).body;
      assert.deepEqual([first.servers.length, second.servers.length, second.servers_links], [2, 1, undefined]);
      assert.deepEqual([first.servers[0].flavor.original_name, second.servers[0].flavor.id], ["m1.large", "4"]);
      assert.equal((await call("compute", "GET /servers", { version: "2.999" })).status, 406);
      assert.equal((await call("compute", "GET /limits")).body.limits.absolute.totalCoresUsed, 14);
    });

    it("show a volume-backed server's image only on its volume", async () => {
      const { serverIds } = await cluster("heat", 1, { labels: { boot_volume_size: "20" } });
      const { server } = (await call("compute", `GET /servers/${serverIds[0]}`)).body;
      const [{ id }] = server["os-extended-volumes:volumes_attached"];
      const { volume } = (await call("volumev3", `GET /volumes/${id}`)).body;
      assert.deepEqual([server.image, volume.volume_image_metadata.image_id], ["", blueImage]);
    });

    it("read a console and stop a server once", async () => {
      const [id] = (await cluster("heat", 1)).serverIds;
      const act = (body) => call("compute", `POST /servers/${id}/action`, { body });
      assert.match((await act({ "os-getConsoleOutput": { length: 1 } })).body.output, /^\S+ login:$/);
      assert.equal((await act({ "os-stop": null })).status, 202);
      await until("the server to stop", () => servers.get(id).status === "SHUTOFF");
      assert.equal((await act({ "os-stop": null })).status, 409);
    });

    it("page images by name, and list hidden ones only when asked", async () => {
      const hidden = cloud.addImage({ name: "twin", hidden: true });
      for (let count = 0; count < 26; count++) cloud.addImage({ name: "twin" });
      const first = (await call("image", "GET /v2/images?name=twin")).body;
      assert.deepEqual([first.images.length, (await call("image", `GET ${first.next}`)).body.images.length], [25, 1]);
      assert.equal((await call("image", "GET /v2/images?os_hidden=true")).body.images[0].id, hidden);
      assert.equal((await call("image", `GET /v2/images/${hidden}`)).body.os_hidden, true);
    });

    it("refuse a token that is unknown or has expired", async () => {
      assert.equal((await call("image", "GET /v2/images", { token: "nonsense" })).status, 401);
      await cloud.setTokenLifetime(3);
      const { token } = await logIn();
      assert.equal((await call("compute", "GET /limits", { token })).status, 200);
      await until("the token to expire", async () => (await call("compute", "GET /limits", { token })).status === 401);
    });
  });

  it("serves the real openstack command, by password and by application credential", async () => {
    await cluster("vexxhost", 1);
    const openstack = async (command, cloudName = cloud.env.OS_CLOUD) => {
      const program = join(import.meta.dirname, "../../.tools/openstack/bin/openstack");
      const env = { PATH: process.env.PATH, HOME: dir, ...cloud.env, OS_CLOUD: cloudName };
      return (await promisify(execFile)(program, [...command.split(" "), "-f", "value"], { env })).stdout;
    };
    const [serverList, imageList, flavorList, clusterList, groupList] = await Promise.all([
      openstack("server list"),
      openstack("image list"),
      openstack("flavor list"),
      openstack("coe cluster list", cloud.credentials.applicationCredential.cloud),
      openstack("coe nodegroup list prod"),
    ]);
    assert.match(serverList, /kube-\S+-blue-\S+ ACTIVE .* blue m1\.large/);
    assert.match(imageList, new RegExp(`${greenImage} green active`));
    assert.match(flavorList, /g1\.large 16384/);
    assert.match(clusterList, /prod .* CREATE_COMPLETE/);
    assert.match(groupList, /blue m1\.large \S+ 1 CREATE_COMPLETE worker/);
  });
});
