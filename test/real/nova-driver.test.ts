/** The Nova driver against the real services, as a member. Its servers run no system, so no cluster is needed. */
import assert from "node:assert/strict";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { NovaPoolDriver } from "../../src/drivers/nova/driver.ts";
import { ServerSettingsReader } from "../../src/drivers/nova/server-settings.ts";
import { successorConfigOf } from "../../src/drivers/nova/successor-config.ts";
import { buildNovaTemplate } from "../../src/drivers/nova/template.ts";
import { imageFitErrors } from "../../src/drivers/openstack/image-fit.ts";
import { flavorInUse, imageInUse } from "../../src/drivers/openstack/retired.ts";
import { until } from "../sandbox/until.ts";
import { realCloud } from "./stack/index.ts";
import { uploadImage } from "./stack/server-images.ts";

const PATIENCE_MS = 180_000;

describe("the Nova driver on the real services", function () {
  this.timeout(900_000);
  const undo = [];
  after(async () => {
    for (const step of undo.toReversed()) await step();
  });

  it("gives a server its ports, reads its settings and quotas back, and leaves nothing behind", async () => {
    const { env, admin, member } = await realCloud();
    const openStack = await connectOpenStack({ env, cwd: "/", signal: new AbortController().signal });
    undo.push(() => openStack.close());
    const { clients, projectId } = openStack;
    async function create(service, collection, kind, fields) {
      const { id } = (await member.call(service, `POST /${collection}`, { [kind]: fields }))[kind];
      undo.push(() => member.call(service, `DELETE /${collection}/${id}`));
      return id;
    }
    const networks = { routed: true, flat: false, open: true };
    const securityGroups = ["driver-nodes"];
    await create("neutron", "v2.0/security-groups", "security_group", { name: securityGroups[0] });
    for (const [index, [name, port_security_enabled]] of Object.entries(networks).entries()) {
      const network_id = await create("neutron", "v2.0/networks", "network", { name, port_security_enabled });
      const subnet = { network_id, ip_version: 4, cidr: `192.168.${70 + index}.0/24`, enable_dhcp: false };
      await create("neutron", "v2.0/subnets", "subnet", subnet);
    }
    await create("nova", "os-server-groups", "server_group", {
      name: "driver-apart",
      policies: ["anti-affinity"],
    });
    await admin.call("nova", "POST /flavors", { flavor: { name: "diskless", vcpus: 1, ram: 256, disk: 0 } });
    const imageId = await uploadImage(member, "driver:1.0");
    assert.equal((await clients.glance.image("driver:1.0")).id, imageId);

    const settings = {
      networks: Object.keys(networks),
      securityGroups,
      ports: { routed: { allowedAddressPairs: [{ ipAddress: "10.244.0.0/16" }] }, open: { portSecurity: false } },
      serverGroup: "driver-apart",
      zones: ["nova"],
      bootVolume: { size: 1 },
      metadata: { team: "shop" },
    };
    const spec = parsePool("workers", { image: imageId, flavor: "diskless", size: 1, nova: settings });
    const flavor = await clients.nova.flavor("diskless");
    const template = buildNovaTemplate(spec, imageId, flavor);
    const fitErrors = (volumeGiB) => imageFitErrors(clients, template, { volumeGiB, precedents: [] });
    assert.match((await fitErrors(undefined))[0].message, /has no disk/);
    assert.deepEqual(await fitErrors(1), []);

    const driver = new NovaPoolDriver(
      { ...clients, serverTimeoutMs: PATIENCE_MS },
      { cluster: "driver", project: projectId },
      "driver",
    );
    driver.registerPool({ name: "workers", specs: [spec] });
    const before = await driver.observe([]);
    await driver.create({ name: "blue", pool: "workers", size: 1, imageId, flavor, template });
    const readGroup = async () => (await driver.observe([])).groups.get("blue");
    await until("the server to be built", async () => (await readGroup()).status === "stable", PATIENCE_MS);
    const group = await readGroup();
    const [{ id, status, fault }] = group.members;
    // Only an administrator can delete a server that a failure has left locked.
    undo.push(() => admin.call("nova", `DELETE /servers/${id}`).catch(() => undefined));
    assert.equal(status, "running", fault);

    const { others } = (await driver.observe([])).quota;
    const taken = Object.fromEntries(
      Object.entries(others).map(([name, free]) => [name, before.quota.others[name] - free]),
    );
    const expected = { ports: 3, volumes: 1, "GiB of volumes": 1, "members of server group driver-apart": 1 };
    for (const amounts of [
      taken,
      group.quotaUsage.perServer,
      before.quotaUsageOf({ pool: "workers", template }).perServer,
    ]) {
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, amounts[name]])), expected);
    }

    const read = await new ServerSettingsReader(clients, undefined, []).read(await driver.adopter.candidate(id));
    assert.deepEqual(JSON.parse(JSON.stringify(successorConfigOf([read]))), settings);

    await member.call("glance", `DELETE /v2/images/${imageId}`);
    await admin.call("nova", `DELETE /flavors/${flavor.id}`);
    assert.equal(await imageInUse(clients, imageId), imageId);
    assert.equal((await flavorInUse(clients, flavor.id)).id, flavor.id);

    await member.call("nova", `POST /servers/${id}/action`, { lock: null });
    assert.equal((await readGroup()).members[0].locked, true);
    await assert.rejects(driver.empty(group), { reason: "ServerLocked" });
    await member.call("nova", `POST /servers/${id}/action`, { unlock: null });
    await driver.empty(group);
    assert.equal((await driver.observe([])).quota.others.ports, before.quota.others.ports);
    await until("the volume to go", async () => (await member.call("cinder", "GET /volumes")).volumes.length === 0);
  });
});
