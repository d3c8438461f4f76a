/** What Nova does to a server that it has, and when it refuses to. */
import assert from "node:assert/strict";
import { MetadataFullError } from "../../src/clients/openstack/nova-metadata.ts";
import type { Check } from "./check.ts";
import { assertHas } from "./expect.ts";
import { during, eventually } from "./fixtures.ts";

const TASK = "OS-EXT-STS:task_state";
const POWER = "OS-EXT-STS:power_state";
const conflict = (action, id, state) => ({
  status: 409,
  message: `Cannot '${action}' instance ${id} while it is in ${state}`,
});

function metadataCases(check: Check): void {
  check("merges and removes metadata", async ({ given, compute, nova, serverMetadata }) => {
    const id = await given.server();
    const before = await serverMetadata.read(id);
    await nova.addMetadata(id, { first: "1" });
    await serverMetadata.merge(id, { "node-rollout:second": "x".repeat(255) });
    assert.deepEqual(await serverMetadata.read(id), { ...before, first: "1", "node-rollout:second": "x".repeat(255) });
    assertHas(await compute.call(`DELETE servers/${id}/metadata/first`), { status: 204 });
    assertHas(await compute.call(`DELETE servers/${id}/metadata/first`), {
      status: 404,
      message: "Metadata item was not found",
    });
    for (const key of ["first", "node-rollout:second"]) await serverMetadata.remove(id, key);
    assert.deepEqual(await serverMetadata.read(id), before);
  });

  check("refuses too long a value, and too many items", async ({ given, compute, serverMetadata }) => {
    const id = await given.server();
    const write = (metadata) => compute.call(`POST servers/${id}/metadata`, { metadata });
    const many = Object.fromEntries(Array.from({ length: 128 }, (_, index) => [`key${index}`, ""]));
    assertHas(await write({ long: "x".repeat(256) }), { status: 400 });
    assertHas(await write(many), { status: 403, message: "Maximum number of metadata items exceeds 128" });
    await assert.rejects(serverMetadata.merge(id, many), MetadataFullError);
  });
}

function powerCases(check: Check): void {
  check("returns the console's log", async ({ given, nova }) => {
    const id = await given.server();
    const { status, body } = await given.act(id, { "os-getConsoleOutput": { length: 200 } });
    assert.deepEqual([status, await nova.consoleLog(id)], [200, body.output]);
  });

  check("stops a server, which is ACTIVE until it is off", async ({ given, compute, nova, operator }) => {
    const id = await given.server();
    try {
      await during(operator.pauseHypervisor(), async () => {
        assertHas(await given.act(id, { "os-stop": null }), { status: 202 });
        assertHas(await given.show(id), { status: "ACTIVE", [TASK]: "powering-off", [POWER]: 1 });
        assertHas(await given.act(id, { "os-stop": null }), conflict("stop", id, "task_state powering-off"));
        await nova.stop(id);
        assertHas(await nova.server(id), { status: "running" });
        // A task does not stand in the way of metadata.
        assertHas(await compute.call(`POST servers/${id}/metadata`, { metadata: {} }), { status: 200 });
      });
      assertHas(await given.settled(id), { status: "SHUTOFF", [POWER]: 4 });
      assertHas(await given.act(id, { "os-stop": null }), conflict("stop", id, "vm_state stopped"));
      await nova.stop(id);
      assertHas(await nova.server(id), { status: "off" });

      await during(operator.pauseHypervisor(), async () => {
        await nova.start(id);
        assertHas(await given.show(id), { status: "SHUTOFF", [TASK]: "powering-on" });
        assertHas(await given.act(id, { "os-start": null }), conflict("start", id, "task_state powering-on"));
        await nova.start(id);
        assertHas(await nova.server(id), { status: "running" });
      });
    } finally {
      if ((await given.settled(id)).status === "SHUTOFF") await given.act(id, { "os-start": null });
      await given.settled(id);
    }
  });
}

function rebuildCases(check: Check): void {
  check("reboots a server, and takes a reboot under way for its own", async ({ given, nova, operator }) => {
    const id = await given.server();
    try {
      await during(operator.pauseHypervisor(), async () => {
        await nova.reboot(id);
        assertHas(await given.show(id), { status: "REBOOT", [TASK]: /^reboot/ });
        assertHas(await given.act(id, { reboot: { type: "SOFT" } }), {
          status: 409,
          message: /^Cannot 'reboot' instance \S+ while it is in task_state reboot/,
        });
        await nova.reboot(id);
        assertHas(await nova.server(id), { status: "running" });
      });
    } finally {
      assertHas(await given.settled(id), { status: "ACTIVE" });
    }
  });

  check("rebuilds a server with new user data, and keeps its address", async ({ given, nova, operator }) => {
    const [id, imageRef, user_data] = [await given.server(), await given.newImage(), btoa("#cloud-config\n")];
    const { addresses, metadata } = await given.show(id);
    assertHas(await given.act(id, { rebuild: { imageRef, user_data } }, "2.56"), { status: 400 });
    try {
      await during(operator.pauseHypervisor(), async () => {
        await nova.rebuild(id, imageRef, user_data);
        assertHas(await given.show(id), { status: "REBUILD", image: { id: imageRef }, [TASK]: /^rebuild/ });
        assertHas(await given.act(id, { rebuild: { imageRef } }), {
          status: 409,
          message: /^Cannot 'rebuild' instance \S+ while it is in task_state rebuild/,
        });
        await nova.rebuild(id, imageRef);
      });
      assertHas(await given.settled(id), { status: "ACTIVE", image: { id: imageRef }, addresses, metadata });
    } finally {
      await given.settled(id);
      await nova.rebuild(id, await given.image());
      await given.settled(id);
    }
  });

  check("refuses to rebuild a server with an image that does not fit", async ({ given }) => {
    const imageRef = await given.addImage("too-hungry", { minRamMiB: 257 });
    assertHas(await given.act(await given.server(), { rebuild: { imageRef } }), {
      status: 400,
      message: "Flavor's memory is too small for requested image.",
    });
  });

  check("writes another image to a boot volume only from 2.93 on", async ({ given, cinder, nova }) => {
    const [id, imageRef] = [await given.volumeBackedServer(), await given.newImage()];
    assertHas(await given.act(id, { rebuild: { imageRef } }, "2.92"), {
      status: 400,
      message: `Image ${imageRef} is unacceptable: Unable to rebuild with a different image for a volume-backed server.`,
    });
    const before = await nova.server(id);
    assert.equal(await cinder.bootImage(before), await given.image());
    // Nova's times have whole seconds, and the product tells the two records apart by them.
    await eventually("the next second", () => Date.now() > Date.parse(before.revision) + 1000);
    for (const imageId of [imageRef, await given.image()]) {
      await nova.rebuild(id, imageId);
      assertHas(await given.settled(id), { status: "ACTIVE", image: "" });
      const after = await nova.server(id);
      assert.deepEqual(after.volumeIds, before.volumeIds);
      if (imageId === imageRef) assert.equal(await cinder.bootImage(after), imageRef);
    }
  });
}

function lockCases(check: Check): void {
  check(
    "refuses every change to a locked server, even to the member who locked it",
    async ({ given, compute, nova }) => {
      const id = await given.server();
      assertHas(await given.act(id, { lock: { locked_reason: "audit" } }, "2.73"), { status: 202 });
      try {
        assertHas(await given.show(id), { locked: undefined });
        assertHas(await given.show(id, "2.9"), { locked: true, locked_reason: undefined });
        assertHas(await given.show(id, "2.73"), { locked: true, locked_reason: "audit" });
        assertHas(
          [await nova.server(id), await nova.servers(given.name("plain"))],
          [{ locked: true }, [{ locked: true }]],
        );
        for (const change of [() => nova.deleteServer(id), () => nova.stop(id)])
          await assert.rejects(change, { reason: "ServerLocked" });
        const requests = [
          [`DELETE servers/${id}`],
          [`POST servers/${id}/action`, { "os-stop": null }],
          [`POST servers/${id}/action`, { rebuild: { imageRef: await given.image() } }],
          [`POST servers/${id}/metadata`, { metadata: { a: "b" } }],
          [`DELETE servers/${id}/metadata/node-rollout:pool`],
        ];
        for (const [request, body] of requests) {
          assertHas(
            [request, await compute.call(request, body)],
            [request, { status: 409, message: `Instance ${id} is locked` }],
          );
        }
        assertHas(await given.act(id, { "os-getConsoleOutput": {} }), { status: 200 });
      } finally {
        assertHas(await given.act(id, { unlock: null }), { status: 202 });
      }
      assertHas(await given.show(id, "2.73"), { locked: false, locked_reason: null });
    },
  );

  check("does not let a member undo an administrator's lock", async ({ given, operator }) => {
    const id = await given.server();
    assertHas(await during(operator.lockServer(id), () => given.act(id, { unlock: null })), {
      status: 403,
      message: "Policy doesn't allow os_compute_api:os-lock-server:unlock:unlock_override to be performed.",
    });
  });
}

export function novaActionCases(check: Check): void {
  metadataCases(check);
  powerCases(check);
  rebuildCases(check);
  lockCases(check);
}
