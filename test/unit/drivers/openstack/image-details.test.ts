import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { magnumRules } from "../../../../src/drivers/magnum/rules.ts";
import { buildMagnumTemplate } from "../../../../src/drivers/magnum/template.ts";
import { resolveInCatalog } from "../../../../src/drivers/openstack/resolve-template.ts";
import { isSameTemplate } from "../../../../src/engine/model/generation.ts";
import { ConfigError } from "../../../../src/lib/errors.ts";
import { LARGE } from "../nova/support.ts";

describe("an image's name and checksums in a template", () => {
  const spec = parsePool("workers", { image: "id-1", flavor: "m1.large", size: 3 });
  const details = { imageName: "ubuntu", imageChecksums: ["sha512:ab", "md5:cd"] };
  const found = async () => ({ id: "id-1", name: "ubuntu", checksums: details.imageChecksums });
  const retired = () => Promise.reject(new ConfigError([{ path: "image", message: "is gone." }]));
  const resolve = async (image, journal) =>
    (await resolveInCatalog({ image, flavor: async () => LARGE }, { spec, journal }, buildMagnumTemplate)).template;

  it("come from Glance, and make no other generation", async () => {
    const template = await resolve(found);
    assert.partialDeepStrictEqual(template, details);
    assert.ok(isSameTemplate(template, buildMagnumTemplate(spec, "id-1", LARGE)));
  });

  it("outlive the image", async () => {
    assert.partialDeepStrictEqual(await resolve(retired, { settled: await resolve(found) }), details);
  });

  it("go when the cloud has changed the image", async () => {
    const { imageId, imageName, imageChecksums } = magnumRules.withImage(await resolve(found), "id-2");
    assert.deepEqual([imageId, imageName, imageChecksums], ["id-2", undefined, undefined]);
  });
});
