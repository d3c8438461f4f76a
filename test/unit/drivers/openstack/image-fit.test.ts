import assert from "node:assert/strict";
import { imageFitErrors } from "../../../../src/drivers/openstack/image-fit.ts";
import { server } from "../../clients/openstack/support.ts";

describe("a flavor with no disk and no boot volume", () => {
  const DISKS = { wanted: 0, diskless: 0, large: 40 };

  async function errorsWith({ flavorName, onVolume = false, isAdministrator = false }) {
    const member = server("one", { imageId: onVolume ? undefined : "image" });
    const nova = {
      findFlavor: async (name) => ({ name, ramMiB: 8192, diskGiB: DISKS[name] }),
      server: async () => member,
      isAdministrator: async () => isAdministrator,
    };
    const glance = { requirements: async () => ({ minRamMiB: 0, minDiskGiB: 0, sizeGiB: 2 }) };
    const template = { image: "new", imageId: "new", flavor: { id: "wanted", name: "wanted" } };
    const precedents = flavorName ? [{ flavorName, members: [member] }] : [];
    return (await imageFitErrors({ glance, nova }, template, { precedents })).map(({ message }) => message).join();
  }

  for (const [behaviour, given, expected] of [
    ["is refused to a member", {}, /has no disk/],
    ["is allowed to an administrator", { isAdministrator: true }, /^$/],
    ["is allowed where it has booted before", { flavorName: "wanted" }, /^$/],
    ["is allowed where another such flavor has", { flavorName: "diskless" }, /^$/],
    ["is refused where only a flavor with a disk has", { flavorName: "large" }, /has no disk/],
    ["is refused where it has booted only from a volume", { flavorName: "wanted", onVolume: true }, /has no disk/],
  ]) {
    it(behaviour, async () => assert.match(await errorsWith(given), expected));
  }
});
