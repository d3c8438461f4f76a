/** How Nova makes and deletes a server, or fails to. */
import assert from "node:assert/strict";
import type { Check } from "./check.ts";
import { assertHas, UNKNOWN_ID, UUID } from "./expect.ts";
import { during, eventually } from "./fixtures.ts";

const GIB = 2 ** 30;
const usageOf = async (compute) => (await compute.read("GET limits")).limits.absolute;

/** What is wrong, the settings that have it, and Nova's answer. */
const REFUSALS = [
  ["an unknown flavor", () => ({ flavorRef: "none" }), 400, "Flavor none could not be found."],
  ["an unknown image", () => ({ imageRef: UNKNOWN_ID }), 400, "Can not find requested image"],
  [
    "an unknown image for its volume",
    (given) => given.bootVolume({ uuid: UNKNOWN_ID }),
    400,
    `Block Device Mapping is Invalid: failed to get image ${UNKNOWN_ID}.`,
  ],
  [
    "an image with no data",
    async (given) => ({ imageRef: await given.addImage("blank", { queued: true }) }),
    400,
    /^Image \S+ is not active\.$/,
  ],
  [
    "an unknown network",
    () => ({ networks: [{ uuid: UNKNOWN_ID }] }),
    400,
    `Network ${UNKNOWN_ID} could not be found.`,
  ],
  ["an unknown port", () => ({ networks: [{ port: UNKNOWN_ID }] }), 400, `Port id ${UNKNOWN_ID} could not be found.`],
  [
    "an unknown security group",
    () => ({ security_groups: [{ name: UNKNOWN_ID }] }),
    400,
    `Unable to find security_group with name or id '${UNKNOWN_ID}'`,
  ],
  ["an unknown key pair", () => ({ key_name: "none" }), 400, "Invalid key_name provided."],
  ["an unknown zone", () => ({ availability_zone: "none" }), 400, "The requested availability zone is not available"],
  ["an unknown server group", () => ({ group: UNKNOWN_ID }), 400, `Instance group ${UNKNOWN_ID} could not be found.`],
  [
    "an unknown volume type",
    (given) => given.bootVolume({ volume_type: "none" }),
    400,
    "Volume type none could not be found.",
    "2.67",
  ],
  [
    "a volume type before 2.67",
    (given) => given.bootVolume({ volume_type: "__DEFAULT__" }),
    400,
    /^Invalid input for field\/attribute /,
  ],
  ["a slash in a metadata key", () => ({ metadata: { "a/b": "c" } }), 400, /^Invalid input for field\/attribute /],
  ["too much user data", () => ({ user_data: "A".repeat(65_536) }), 400, /^Invalid input for field\/attribute /],
  [
    "a flavor with no disk",
    async (given) => ({ flavorRef: await given.addFlavor("no-disk", { diskGiB: 0 }) }),
    403,
    "Only volume-backed servers are allowed for flavors with zero disk.",
  ],
  [
    "less memory than the image needs",
    async (given) => ({ imageRef: await given.addImage("hungry", { minRamMiB: 257 }) }),
    400,
    "Flavor's memory is too small for requested image.",
  ],
  [
    "less disk than the image needs",
    async (given) => ({ imageRef: await given.addImage("large", { minDiskGiB: 2 }) }),
    400,
    `Flavor's disk is smaller than the minimum size specified in image metadata. Flavor disk is ${GIB} bytes, minimum size is ${2 * GIB} bytes.`,
  ],
  [
    "a smaller volume than the image needs",
    async (given) => given.bootVolume({ uuid: await given.addImage("large", { minDiskGiB: 2 }) }),
    400,
    `Volume is smaller than the minimum size specified in image metadata. Volume size is ${GIB} bytes, minimum size is ${2 * GIB} bytes.`,
  ],
];

function refusalCases(check: Check): void {
  for (const [fault, settingsOf, status, message, microversion] of REFUSALS) {
    check(`refuses ${fault}`, async ({ given }) => {
      assertHas(await given.create("refused", await settingsOf(given), microversion), { status, message });
    });
  }

  check("refuses a port that is in use", async ({ given, network }) => {
    const [{ id }] = (await network.read(`GET ports?device_id=${await given.server()}`)).ports;
    assertHas(await given.create("refused", { networks: [{ port: id }] }), {
      status: 409,
      message: `Port ${id} is still in use.`,
    });
  });

  check("refuses a server over a quota of its own", async ({ given, compute, operator }) => {
    await given.server();
    const { totalInstancesUsed: instances, totalCoresUsed: cores, totalRAMUsed: ramMiB } = await usageOf(compute);
    const cases = [
      [
        { instances },
        `Quota exceeded for instances: Requested 1, but already used ${instances} of ${instances} instances`,
      ],
      [
        { cores, ramMiB },
        `Quota exceeded for cores, ram: Requested 1, 256, but already used ${cores}, ${ramMiB} of ${cores}, ${ramMiB} cores, ram`,
      ],
      [{ serverGroupMembers: 1 }, "Quota exceeded, too many servers in group"],
    ];
    for (const [quota, message] of cases) {
      const reply = await during(operator.setQuota(quota), async () =>
        given.create("refused", { group: await given.serverGroup() }),
      );
      assertHas(reply, { status: 403, message });
    }
  });

  check("refuses a server over Neutron's quota of ports", async ({ given, network, operator }) => {
    await Promise.all([given.server(), given.volumeBackedServer()]);
    const used = (await network.read("GET ports?fields=id")).ports.length;
    const cases = [
      [used, "Maximum number of ports exceeded"],
      [used - 1, `The number of defined ports: ${used} is over the limit: ${used - 1}`],
    ];
    for (const [ports, message] of cases) {
      assertHas(await during(operator.setQuota({ ports }), () => given.create("refused")), { status: 403, message });
    }
  });
}

function failureCases(check: Check): void {
  check("puts a server that finds no host in ERROR, and counts it", async ({ given, compute, network, nova }) => {
    await given.server();
    const port = await given.addPort();
    const before = await usageOf(compute);
    const server = await given.boot("no-host", { group: await given.serverGroup(), networks: [{ port: port.id }] });
    try {
      assertHas(server, {
        status: "ERROR",
        fault: { code: 500, message: "No valid host was found. There are not enough hosts available." },
        addresses: {},
        security_groups: undefined,
        "OS-EXT-AZ:availability_zone": "",
        "OS-EXT-STS:power_state": 0,
        "OS-SRV-USG:launched_at": null,
      });
      assertHas(await nova.servers(server.name), [{ status: "failed", fault: /^No valid host/, zone: undefined }]);
      assertHas(await usageOf(compute), {
        totalInstancesUsed: before.totalInstancesUsed + 1,
        totalRAMUsed: before.totalRAMUsed + 256,
      });
      assertHas(await network.read(`GET ports/${port.id}`), { port: { device_id: "" } });
      const notReady = { status: 409, message: `Instance ${server.id} is not ready` };
      assertHas(await given.act(server.id, { "os-getConsoleOutput": { length: 200 } }), notReady);
      assertHas(await given.act(server.id, { "os-stop": null }), notReady);
      assertHas(await compute.call(`POST servers/${server.id}/metadata`, { metadata: { a: "b" } }), {
        status: 409,
        message: `Cannot 'update metadata' instance ${server.id} while it is in vm_state error`,
      });
      await nova.stop(server.id);
    } finally {
      await given.remove(server.id);
      await network.call(`DELETE ports/${port.id}`);
    }
  });

  check("fails a server with security groups on a network without port security", async ({ given, network }) => {
    const networks = [{ uuid: await given.network() }, { uuid: await given.openNetwork() }];
    const server = await given.boot("filtered", { networks, security_groups: [{ name: await given.securityGroup() }] });
    const { ports } = await network.read(`GET ports?device_id=${server.id}`);
    await given.remove(server.id);
    const message = `Exceeded maximum number of retries. Exhausted all hosts available for retrying build failures for instance ${server.id}.`;
    assertHas([server, ports], [{ status: "ERROR", fault: { message } }, []]);
  });

  check("fails a server whose volume is over Cinder's quota", async ({ given, operator }) => {
    const server = await during(operator.setQuota({ volumes: 0 }), async () =>
      given.boot("no-volume", await given.bootVolume()),
    );
    await given.remove(server.id);
    const cause = "VolumeLimitExceeded: Maximum number of volumes allowed (0) exceeded for quota 'volumes'.";
    assertHas(server, { status: "ERROR", fault: { message: `Build of instance ${server.id} aborted: ${cause}` } });
  });
}

function lifeCases(check: Check): void {
  check("takes a server through BUILD and deleting, and its port with it", async (context) => {
    const { given, compute, network, nova, operator } = context;
    const id = await during(operator.pauseHypervisor(), async () => {
      const reply = await given.create("brief");
      assertHas(reply, { status: 202, body: { server: { id: UUID } } });
      const { id } = reply.body.server;
      assertHas(await nova.servers(given.name("brief")), [{ id, status: "building" }]);
      await eventually(
        "the server to spawn",
        async () => (await given.show(id))["OS-EXT-STS:task_state"] === "spawning",
      );
      assertHas(await given.show(id), { status: "BUILD", "OS-EXT-STS:power_state": 0, "OS-SRV-USG:launched_at": null });
      assertHas(await given.act(id, { "os-stop": null }), {
        status: 409,
        message: `Cannot 'stop' instance ${id} while it is in vm_state building`,
      });
      assertHas(await compute.call(`POST servers/${id}/metadata`, { metadata: { a: "b" } }), {
        status: 409,
        message: `Cannot 'update metadata' instance ${id} while it is in vm_state building`,
      });
      return id;
    });
    assertHas(await given.settled(id), { status: "ACTIVE" });

    await during(operator.pauseHypervisor(), async () => {
      await nova.deleteServer(id);
      assertHas(await given.show(id), { status: "ACTIVE", "OS-EXT-STS:task_state": "deleting" });
      assertHas(await nova.server(id), { status: "deleting" });
      assertHas(await compute.call(`DELETE servers/${id}`), { status: 204 });
      assertHas(await given.act(id, { "os-stop": null }), {
        status: 409,
        message: `Cannot 'stop' instance ${id} while it is in task_state deleting`,
      });
    });
    await eventually("the server to go", async () => !(await nova.server(id)));
    assert.deepEqual(
      [await nova.servers(given.name("brief")), (await network.read(`GET ports?device_id=${id}`)).ports],
      [[], []],
    );
    assertHas(await given.act(id, { "os-stop": null }), { status: 404, message: `Instance ${id} could not be found.` });
    // A list goes on from a server that was deleted between two pages.
    assertHas(await compute.call(`GET servers?marker=${id}`), { status: 200 });
  });

  check("deletes a server that is still building, with its port and its volume", async (context) => {
    const { given, network, nova, operator, volumes } = context;
    const { id, volumeIds } = await during(operator.pauseHypervisor(), async () => {
      const { id } = (await given.create("unborn", await given.bootVolume())).body.server;
      await eventually(
        "the server to spawn",
        async () => (await given.show(id))["OS-EXT-STS:task_state"] === "spawning",
      );
      await nova.deleteServer(id);
      assertHas(await given.show(id), { status: "BUILD", "OS-EXT-STS:task_state": "deleting" });
      return nova.server(id);
    });
    assertHas(volumeIds, [UUID]);
    await eventually("the server to go", async () => !(await nova.server(id)));
    assert.deepEqual((await network.read(`GET ports?device_id=${id}`)).ports, []);
    await eventually(
      "the volume to go",
      async () => (await volumes.call(`GET volumes/${volumeIds[0]}`)).status === 404,
    );
  });

  check("gives a server its networks in order, and the default security group where it can", async (context) => {
    const { given, network } = context;
    const networks = [{ uuid: await given.openNetwork() }, { uuid: await given.network() }];
    const { id, addresses } = await given.boot("two-ports", { networks, security_groups: [{ name: "default" }] });
    const { ports } = await network.read(`GET ports?device_id=${id}`);
    await given.remove(id);
    assert.deepEqual(Object.keys(addresses), [given.name("open"), given.name("net")]);
    assertHas(
      networks.map(({ uuid }) => ports.find((port) => port.network_id === uuid)),
      [
        { port_security_enabled: false, security_groups: [] },
        { port_security_enabled: true, security_groups: [UUID] },
      ],
    );
  });

  check("runs a server on after its image and flavor are gone", async ({ given, compute, images, nova, operator }) => {
    const [imageRef, flavorRef] = [await given.addImage("doomed"), await given.addFlavor("doomed")];
    const networks = [{ uuid: await given.openNetwork() }];
    const { id } = await given.boot("orphan", {
      imageRef,
      flavorRef,
      networks,
    });
    await images.read(`POST images/${imageRef}/actions/deactivate`);
    const inactive = { status: 400, message: `Image ${imageRef} is not active.` };
    assertHas(
      [await given.create("refused", { imageRef }), await given.act(id, { rebuild: { imageRef } })],
      [inactive, inactive],
    );

    await images.read(`DELETE images/${imageRef}`);
    await operator.deleteFlavor(flavorRef);
    assertHas(await given.show(id), {
      status: "ACTIVE",
      image: { id: imageRef },
      flavor: { id: flavorRef },
      security_groups: undefined,
    });
    assertHas(await given.act(id, { rebuild: { imageRef } }), {
      status: 400,
      message: "Cannot find image for rebuild",
    });
    assertHas(await compute.call(`GET flavors/${flavorRef}`), { status: 404 });
    assert.equal(await nova.flavorName(flavorRef), flavorRef);
    await given.remove(id);
  });
}

export function novaCreateCases(check: Check): void {
  refusalCases(check);
  failureCases(check);
  lifeCases(check);
}
