import assert from "node:assert/strict";
import type { Check } from "./check.ts";
import { ADDRESS, assertHas, UNKNOWN_ID, UUID } from "./expect.ts";
import { during } from "./fixtures.ts";

const PAIR = { ip_address: "10.100.0.0/16" };

function lookupCases(check: Check): void {
  check("finds a network by its name or its id", async ({ given, network, neutron, projectId }) => {
    const [id, name] = [await given.network(), given.name("net")];
    for (const reference of [id, name])
      assertHas(await neutron.networks(reference), [{ id, name, project_id: projectId }]);
    assert.deepEqual([await neutron.networks(UNKNOWN_ID), await neutron.networks(given.prefix)], [[], []]);
    assertHas(await network.read(`GET networks?id=${id}`), {
      networks: [{ port_security_enabled: true, subnets: [UUID] }],
    });
    assertHas(await network.read(`GET networks?id=${await given.openNetwork()}`), {
      networks: [{ port_security_enabled: false }],
    });
  });

  check("finds a security group by its name or its id", async ({ given, neutron, projectId }) => {
    const [id, name] = [await given.securityGroup(), given.name("nodes")];
    for (const reference of [id, name]) assertHas(await neutron.securityGroups(reference), [{ id, name }]);
    assertHas(await neutron.securityGroups("default"), [{ name: "default", project_id: projectId }]);
  });

  check("pages a list, and shows only the fields that are asked for", async ({ given, network, neutron }) => {
    const name = given.name("paged");
    const ids = [(await given.addPort({ name })).id, (await given.addPort({ name })).id].sort();
    assert.deepEqual(await network.pagedIds(`ports?name=${name}&limit=1`, "ports"), ids);
    assert.deepEqual((await network.read(`GET ports?id=${ids[0]}&fields=id&fields=device_id`)).ports, [
      { id: ids[0], device_id: "" },
    ]);
    assertHas(
      (await neutron.ports()).find(({ id }) => id === ids[0]),
      { device_id: "" },
    );
    assertHas(await network.call(`GET ports?limit=1&marker=${UNKNOWN_ID}`), { status: 404 });
    for (const id of ids) await neutron.deletePort(id);
  });

  check(
    "shows the quota of ports, and refuses a port over it",
    async ({ given, network, operator, projectId, neutron }) => {
      await given.server();
      const used = (await network.read("GET ports")).ports.length;
      await during(operator.setQuota({ ports: used }), async () => {
        assertHas(await network.read(`GET quotas/${projectId}/details`), {
          quota: { port: { limit: used, used, reserved: 0 }, floatingip: { used: 0, reserved: 0 } },
        });
        assertHas(await neutron.quota(), { ports: 0 });
        await assert.rejects(neutron.createPort({ network_id: await given.network() }), { reason: "QuotaExceeded" });
        assertHas(await network.call("POST ports", { port: { network_id: await given.network() } }), {
          status: 409,
          message: "Quota exceeded for resources: ['port'].",
        });
      });
      assertHas(await network.call(`GET quotas/${"0".repeat(32)}/details`), { status: 403 });
    },
  );
}

function portCases(check: Check): void {
  check(
    "shows the port that Nova made for a server, and does not let the member delete it",
    async ({ given, network }) => {
      const id = await given.server();
      const [{ addr }] = (await given.show(id)).addresses[given.name("net")];
      const { ports } = await network.read(`GET ports?device_id=${id}`);
      assertHas(ports, [
        {
          name: "",
          network_id: await given.network(),
          device_owner: "compute:nova",
          fixed_ips: [{ ip_address: addr, subnet_id: UUID }],
          security_groups: [await given.securityGroup()],
          port_security_enabled: true,
          allowed_address_pairs: [],
          "binding:vnic_type": "normal",
        },
      ]);
      assertHas(await network.call(`DELETE ports/${ports[0].id}`), {
        status: 403,
        message: "rule:delete_port is disallowed by policy",
      });
    },
  );

  check("makes, changes and deletes a port", async ({ given, network, neutron }) => {
    const [{ id: defaultGroup }] = await neutron.securityGroups("default");
    const wanted = {
      network_id: await given.network(),
      name: "eth0",
      description: "ours",
      allowed_address_pairs: [PAIR],
    };
    const { status, body } = await network.call("POST ports", { port: wanted });
    const { id, mac_address } = body.port;
    assert.equal(status, 201);
    assertHas(body.port, {
      ...wanted,
      allowed_address_pairs: [{ ...PAIR, mac_address }],
      security_groups: [defaultGroup],
      fixed_ips: [{ ip_address: ADDRESS }],
      device_id: "",
      status: "DOWN",
    });
    const open = { allowed_address_pairs: [], security_groups: [], port_security_enabled: false };
    assertHas(await network.call(`PUT ports/${id}`, { port: open }), {
      status: 200,
      body: { port: { ...open, name: "eth0" } },
    });
    assertHas(await network.call(`DELETE ports/${id}`), { status: 204 });
    const missing = { status: 404, message: `Port ${id} could not be found.` };
    assertHas([await network.call(`DELETE ports/${id}`), await network.call(`GET ports/${id}`)], [missing, missing]);
    await neutron.deletePort(id);
  });

  check(
    "allows neither security groups nor address pairs without port security",
    async ({ given, network, neutron }) => {
      const [network_id, security_groups] = [await given.openNetwork(), [await given.securityGroup()]];
      const [open, filtered] = [
        await given.addPort({ network_id }),
        await given.addPort({ network_id, port_security_enabled: true, security_groups }),
      ];
      assertHas(
        [open, filtered],
        [
          { port_security_enabled: false, security_groups: [] },
          { port_security_enabled: true, security_groups },
        ],
      );
      assertHas(await network.call("POST ports", { port: { network_id, security_groups } }), {
        status: 400,
        message: "Port security must be enabled and port must have an IP address in order to use security groups.",
      });
      assertHas(await network.call("POST ports", { port: { network_id, allowed_address_pairs: [PAIR] } }), {
        status: 409,
        message: "Port Security must be enabled in order to have allowed address pairs on a port.",
      });
      assertHas(await network.call(`PUT ports/${filtered.id}`, { port: { port_security_enabled: false } }), {
        status: 409,
        message:
          "Port has security group associated. Cannot disable port security or IP address until security group is removed.",
      });
      for (const { id } of [open, filtered]) await neutron.deletePort(id);
    },
  );

  check("keeps a port that a server was given as it is, and after the server", async ({ given, network, neutron }) => {
    const security_groups = (await neutron.securityGroups("default")).map((group) => group.id);
    const kept = { name: "eth0", description: "ours", security_groups, allowed_address_pairs: [PAIR] };
    const features = { port_security_enabled: true, "binding:vnic_type": "normal" };
    const id = await neutron.createPort({ network_id: await given.network(), ...kept, ...features });
    const settings = { networks: [{ port: id }], security_groups: [{ name: await given.securityGroup() }] };
    const server = await given.boot("on-port", settings);
    assertHas(await neutron.portsOf(server.id), [{ id, ...kept, ...features }]);
    await given.remove(server.id);
    assertHas(await network.read(`GET ports/${id}`), { port: { ...kept, device_id: "", device_owner: "" } });
    await neutron.deletePort(id);
  });
}

export function neutronCases(check: Check): void {
  lookupCases(check);
  portCases(check);
}
