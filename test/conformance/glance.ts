import assert from "node:assert/strict";
import { untilNextSecond } from "../sandbox/until.ts";
import type { Check } from "./check.ts";
import { assertHas, UNKNOWN_ID } from "./expect.ts";

const listed = async (images, query) =>
  (await images.read(`GET images?${new URLSearchParams(query)}`)).images.map(({ id }) => id);

export function glanceCases(check: Check): void {
  check("shows an image with its needs and its properties", async ({ given, images, glance, projectId }) => {
    const id = await given.addImage("needy", {
      minDiskGiB: 3,
      minRamMiB: 512,
      properties: { kube_version: "v1.34.1", os_distro: "ubuntu" },
    });
    const name = given.name("needy");
    assertHas(await images.call(`GET images/${id}`), {
      status: 200,
      body: {
        id,
        name,
        status: "active",
        owner: projectId,
        size: 10_240,
        virtual_size: 10_240,
        min_disk: 3,
        min_ram: 512,
        kube_version: "v1.34.1",
        os_distro: "ubuntu",
      },
    });
    for (const reference of [id, name])
      assertHas(await glance.image(reference), { id, name, kubernetesVersion: "v1.34.1" });
    assert.deepEqual(await glance.requirements(id), { minRamMiB: 512, minDiskGiB: 3, sizeGiB: 1, osDistro: "ubuntu" });
  });

  check(
    "answers 404 for an image that is unknown, deleted or private to another",
    async ({ given, images, glance }) => {
      const [deleted, foreign] = [await given.addImage("deleted"), await given.addImage("theirs", { foreign: true })];
      assertHas(await images.call(`DELETE images/${deleted}`), { status: 204 });
      for (const id of [UNKNOWN_ID, deleted, foreign]) {
        assertHas(await images.call(`GET images/${id}`), {
          status: 404,
          message: `No image found with ID ${id}`,
        });
        await assert.rejects(glance.image(id), /has no image/);
      }
      assert.deepEqual(await listed(images, { name: `in:${given.name("deleted")},${given.name("theirs")}` }), []);
    },
  );

  check("gives the digests of an image that has data", async ({ given, images, glance }) => {
    const [id, empty] = [await given.addImage("summed"), await given.addImage("unsummed", { queued: true })];
    assert.match((await glance.image(id)).checksums.join(" "), /^sha512:[0-9a-f]{128} md5:[0-9a-f]{32}$/);
    assertHas(await images.read(`GET images/${empty}`), { checksum: null, os_hash_algo: null, os_hash_value: null });
  });

  check("tells the latest upload under a name by its second", async ({ given, glance }) => {
    const first = await given.addImage("weekly");
    await untilNextSecond();
    const second = await given.addImage("weekly");
    await given.addImage("weekly", { queued: true });
    assertHas(await glance.newerNamed(given.name("weekly"), first), { id: second });
    assert.equal(await glance.newerNamed(given.name("weekly"), second), undefined);
  });

  check("goes on showing an image that cannot boot", async ({ given, images, glance }) => {
    const [retired, empty] = [await given.addImage("retired"), await given.addImage("empty", { queued: true })];
    assertHas(await images.call(`POST images/${retired}/actions/deactivate`), { status: 204 });
    assertHas(await images.read(`GET images/${retired}`), { status: "deactivated" });
    assertHas(await images.read(`GET images/${empty}`), { status: "queued", size: null, virtual_size: null });
    await assert.rejects(glance.image(given.name("retired")), /is deactivated/);
    assert.equal(await glance.idOf(given.name("retired")), retired);
  });

  check("lists a hidden image only when asked for hidden ones", async ({ given, images, glance }) => {
    const [id, name] = [await given.addImage("hidden", { hidden: true }), given.name("hidden")];
    assert.deepEqual([await listed(images, { name }), await listed(images, { name, os_hidden: "true" })], [[], [id]]);
    assertHas(await glance.image(name), { id });
  });

  check("lists another project's community image only when asked for those", async ({ given, images, glance }) => {
    const name = given.name("community");
    const theirs = await given.addImage("community", { visibility: "community", foreign: true });
    await assert.rejects(glance.image(name), /has no image/);
    assertHas(await glance.image(theirs), { name });
    const ours = await given.addImage("community", { visibility: "community" });
    assert.deepEqual(await listed(images, { name }), [ours]);
    assert.deepEqual((await listed(images, { name, visibility: "community" })).sort(), [ours, theirs].sort());
  });

  check("lists another project's public image, which the member may not change", async ({ given, images }) => {
    const id = await given.addImage("public", { visibility: "public", foreign: true });
    assert.deepEqual(await listed(images, { name: given.name("public") }), [id]);
    assertHas(await images.call(`DELETE images/${id}`), { status: 403 });
  });

  check("reads what stands before a colon in a name as an operator", async ({ given, images, glance }) => {
    const [id, name] = [await given.addImage("ubuntu:24.04,lts"), given.name("ubuntu:24.04,lts")];
    assertHas(await images.call(`GET images?name=${name}`), {
      status: 400,
      message: `Unable to filter by unknown operator '${given.name("ubuntu")}'.`,
    });
    for (const filter of [`eq:${name}`, `in:"${name}",other`])
      assert.deepEqual(await listed(images, { name: filter }), [id]);
    assertHas(await glance.image(name), { id });
  });

  check("matches a name whatever its case", async ({ given, images, glance }) => {
    const id = await given.addImage("Flatcar");
    assert.deepEqual(await listed(images, { name: given.name("flatcar") }), [id]);
    await assert.rejects(glance.image(given.name("flatcar")), /has no image/);
  });

  check("pages by 25", async ({ given, images, glance }) => {
    const name = given.name("many");
    for (let count = 0; count < 26; count++) await given.addImage("many", { queued: true });
    const first = await images.read(`GET images?name=${name}`);
    assert.equal(first.images.length, 25);
    const [path, query] = first.next.split("?");
    assertHas(
      [path, Object.fromEntries(new URLSearchParams(query))],
      ["/v2/images", { name, marker: first.images[24].id }],
    );
    await assert.rejects(glance.image(name), /26 images are named/);
    assertHas(await images.call(`GET images?marker=${UNKNOWN_ID}`), { status: 400 });
  });
}
