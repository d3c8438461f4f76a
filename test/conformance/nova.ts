/** What Nova shows. */
import assert from "node:assert/strict";
import type { Check } from "./check.ts";
import { ADDRESS, assertHas, TIMESTAMP, UNKNOWN_ID } from "./expect.ts";
import { during } from "./fixtures.ts";

const limitsOf = async (compute) => (await compute.read("GET limits")).limits.absolute;

function serverCases(check: Check): void {
  check("shows a running server", async ({ given, nova }) => {
    const [id, name, imageId] = [await given.server(), given.name("plain"), await given.image()];
    assertHas(await given.show(id), {
      id,
      name,
      status: "ACTIVE",
      created: TIMESTAMP,
      updated: TIMESTAMP,
      image: { id: imageId },
      flavor: { id: await given.flavor() },
      metadata: { "node-rollout:pool": "workers" },
      addresses: { [given.name("net")]: [{ addr: ADDRESS, version: 4, "OS-EXT-IPS:type": "fixed" }] },
      security_groups: [{ name: given.name("nodes") }],
      key_name: given.name("key"),
      config_drive: "True",
      fault: undefined,
      locked: undefined,
      "OS-EXT-AZ:availability_zone": "nova",
      "OS-EXT-STS:task_state": null,
      "OS-EXT-STS:power_state": 1,
      "OS-SRV-USG:launched_at": /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}$/,
      "os-extended-volumes:volumes_attached": [],
    });
    assertHas(await nova.server(id), { name, status: "running", imageId, zone: "nova", networks: [given.name("net")] });
    assertHas(await nova.server(id), { configDrive: true, hasFloatingIp: false, locked: undefined });
  });

  check("shows more of a server at later microversions", async ({ given }) => {
    const [id, flavorId] = [await given.server(), await given.flavor()];
    assertHas(await given.show(id, "2.9"), { locked: false, flavor: { id: flavorId } });
    assertHas(await given.show(id, "2.47"), { flavor: { id: undefined, original_name: given.name("small"), disk: 1 } });
    assertHas(await given.show(id, "2.71"), { server_groups: [await given.serverGroup()] });
  });

  check("shows no image for a server that boots from a volume", async ({ given, nova }) => {
    const id = await given.volumeBackedServer();
    assertHas(await given.show(id), { status: "ACTIVE", image: "", config_drive: "", key_name: null });
    assertHas(await nova.server(id), { imageId: undefined, volumeIds: [/-/], keptVolumeIds: [], configDrive: false });
  });

  check("answers 404 for a server that it does not have", async ({ compute, nova, serverMetadata }) => {
    const requests = [
      [`GET servers/${UNKNOWN_ID}`],
      [`DELETE servers/${UNKNOWN_ID}`],
      [`POST servers/${UNKNOWN_ID}/action`, { "os-getConsoleOutput": {} }],
      [`GET servers/${UNKNOWN_ID}/metadata`],
      [`POST servers/${UNKNOWN_ID}/metadata`, { metadata: { key: "value" } }],
      [`DELETE servers/${UNKNOWN_ID}/metadata/key`],
    ];
    for (const [request, body] of requests) {
      assertHas(
        [request, await compute.call(request, body)],
        [request, { status: 404, message: `Instance ${UNKNOWN_ID} could not be found.` }],
      );
    }
    assertHas(await compute.call(`POST servers/${UNKNOWN_ID}/action`, { "os-stop": null }), {
      status: 404,
      message: `Instance ${UNKNOWN_ID} has no mapping to a cell.`,
    });
    assert.deepEqual([await nova.server(UNKNOWN_ID), await serverMetadata.read(UNKNOWN_ID)], [undefined, undefined]);
    await Promise.all([nova.deleteServer(UNKNOWN_ID), nova.addMetadata(UNKNOWN_ID, { a: "b" })]);
    await nova.stop(UNKNOWN_ID);
  });

  check("filters servers by a pattern of their name, whatever its case", async ({ given, nova, serverMetadata }) => {
    const [id, other] = [await given.server(), await given.volumeBackedServer()];
    for (const pattern of [given.name("pla"), `^${given.prefix}.plain$`, given.name("PLAIN")]) {
      assert.deepEqual(await nova.servers(pattern), [await nova.server(id)], pattern);
    }
    assert.deepEqual(await nova.servers(given.name("(plain|other)")), [], "A bar stands for itself.");
    const summaries = await nova.serverSummaries();
    assert.ok(summaries.some((server) => server.id === other));
    const summary = summaries.find((server) => server.id === id);
    assert.deepEqual(summary, { id, name: given.name("plain") });
    const listed = (await serverMetadata.servers()).find((server) => server.id === id);
    assert.deepEqual(listed, { id, name: given.name("plain"), metadata: { "node-rollout:pool": "workers" } });
  });

  check("lists servers with only their ids and names, or in detail", async ({ given, compute, nova, serverLister }) => {
    const id = await given.server();
    const { servers } = await compute.read(`GET servers?name=${given.name("plain")}`);
    assertHas(servers, [{ id, name: given.name("plain"), status: undefined }]);
    assert.deepEqual(
      (await serverLister.list(() => true)).find((server) => server.id === id),
      await nova.server(id),
    );
  });

  check("pages servers, and keeps the filter in the link", async ({ given, compute }) => {
    const ids = [await given.server(), await given.volumeBackedServer()].sort();
    const query = `limit=1&name=${encodeURIComponent(given.name("(plain)?(on-volume)?$"))}`;
    for (const path of ["servers", "servers/detail"]) {
      const { servers, servers_links } = await compute.read(`GET ${path}?${query}`);
      assertHas(servers_links, [{ rel: "next", href: new RegExp(`/${path}\\?.*marker=${servers[0].id}`) }]);
      assert.match(servers_links[0].href, /name=/);
      assert.deepEqual((await compute.pagedIds(`${path}?${query}`, "servers")).sort(), ids);
    }
    assertHas(await compute.call(`GET servers?marker=${UNKNOWN_ID}`), {
      status: 400,
      message: `marker [${UNKNOWN_ID}] not found`,
    });
  });
}

function catalogCases(check: Check): void {
  check("answers 406 at a microversion that it lacks", async ({ compute, nova }) => {
    assertHas(await compute.call("GET limits", undefined, "2.999"), {
      status: 406,
      message: /^Version 2.999 is not supported by the API. Minimum is 2.1 and maximum is 2.\d+.$/,
    });
    assert.deepEqual(await nova.rebuildSupport(), { replaceUserData: true, reimageVolumes: true });
  });

  check("shows flavors, over several pages", async ({ given, compute, nova }) => {
    const ids = [await given.flavor(), await given.addFlavor("diskless", { vcpus: 2, ramMiB: 512, diskGiB: 0 })];
    const [id, name] = [ids[1], given.name("diskless")];
    const { flavors } = await compute.read("GET flavors/detail");
    assertHas(
      flavors.find((flavor) => flavor.id === id),
      { name, vcpus: 2, ram: 512, disk: 0, "OS-FLV-DISABLED:disabled": false },
    );
    assert.deepEqual(
      await compute.pagedIds("flavors/detail?limit=1", "flavors"),
      flavors.map((flavor) => flavor.id),
    );
    assertHas(await nova.flavor(name), { id, name, vcpus: 2, ramMiB: 512 });
    assert.equal(await nova.flavorName(id), name);
    assertHas(await nova.findFlavor(id), { name, diskGiB: 0 });
  });

  check("shows the limits, and counts what is used", async ({ given, compute, nova, operator }) => {
    await given.server();
    const used = await limitsOf(compute);
    const quota = { instances: used.totalInstancesUsed + 2, cores: -1, ramMiB: used.totalRAMUsed + 1024 };
    await during(operator.setQuota({ ...quota, serverGroups: 40, serverGroupMembers: 7 }), async () => {
      assertHas(await limitsOf(compute), {
        maxTotalInstances: quota.instances,
        maxTotalCores: -1,
        maxTotalRAMSize: quota.ramMiB,
        maxServerGroups: 40,
        maxServerGroupMembers: 7,
      });
      assertHas(await nova.quota(), {
        instances: 2,
        vcpus: Infinity,
        ramMiB: 1024,
        serverGroups: 40 - used.totalServerGroupsUsed,
        serverGroupMembers: 7,
      });
    });
  });

  check("shows the default quotas, whatever the project's own are", async ({ compute, operator, projectId, nova }) => {
    const { quota_set } = await during(operator.setQuota({ cores: 0 }), () =>
      compute.read(`GET os-quota-sets/${projectId}/defaults`),
    );
    assertHas(quota_set, { instances: 10, cores: 20, ram: 51_200, server_groups: 10, server_group_members: 10 });
    // A limit that was set to 0 is not taken for one that is not registered.
    assertHas(await during(operator.setQuota({ cores: 0 }), () => nova.quota()), { vcpus: 0 });
  });

  check("shows a server group with its policy and members", async ({ given, compute, nova }) => {
    const [member, id] = [await given.server(), await given.serverGroup()];
    const { server_groups } = await compute.read("GET os-server-groups");
    assertHas(
      server_groups.find((group) => group.id === id),
      { name: given.name("apart"), policies: ["anti-affinity"], members: [member] },
    );
    assert.equal((await limitsOf(compute)).totalServerGroupsUsed, server_groups.length);
    assertHas(
      (await nova.serverGroups()).find((group) => group.id === id),
      { policy: "anti-affinity", members: [member] },
    );
  });

  check("refuses a server group over the quota", async ({ given, compute, operator }) => {
    await given.serverGroup();
    await during(operator.setQuota({ serverGroups: (await limitsOf(compute)).totalServerGroupsUsed }), async () => {
      const server_group = { name: given.name("surplus"), policies: ["affinity"] };
      assertHas(await compute.call("POST os-server-groups", { server_group }), {
        status: 403,
        message: "Quota exceeded, too many server groups.",
      });
    });
  });

  check("shows the user's key pairs", async ({ given, compute, nova }) => {
    const name = await given.keyPair();
    assertHas(await compute.call(`GET os-keypairs/${name}`), { status: 200, body: { keypair: { name } } });
    assertHas(await compute.call("GET os-keypairs/none"), {
      status: 404,
      message: /^Keypair none not found for user \w+$/,
    });
    assert.deepEqual([await nova.hasKeyPair(name), await nova.hasKeyPair("none")], [true, false]);
  });

  check("takes the member for no administrator", async ({ nova }) => {
    assert.equal(await nova.isAdministrator(), false);
  });

  check("shows the zones, but not their hosts", async ({ compute, nova }) => {
    assertHas(await compute.read("GET os-availability-zone"), {
      availabilityZoneInfo: [{ zoneName: "nova", zoneState: { available: true }, hosts: null }],
    });
    assertHas(await compute.call("GET os-availability-zone/detail"), {
      status: 403,
      message: "Policy doesn't allow os_compute_api:os-availability-zone:detail to be performed.",
    });
    assert.deepEqual(await nova.zones(), new Map([["nova", true]]));
  });
}

export function novaCases(check: Check): void {
  serverCases(check);
  catalogCases(check);
}
