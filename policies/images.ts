import { ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { isUuid } from "../src/config/schema/values.ts";
import { type Check, defineRule, matchesAny, textAt, textList } from "./rule.ts";

const checkPinned: Check = ({ name, props }, report) => {
  const image = textAt(props, "pool", "image");
  // Where the config gives the image's place, the image is not Glance's, and the form of its id is unknown.
  if (image === undefined || isUuid(image) || textAt(props, "pool", "clusterApi", "imagePath") !== undefined) return;
  // The provider's check has resolved the name, unless another input is unknown or the pool cannot ask Glance.
  const resolved = textAt(props, "targetImageId") ?? "";
  const id = isUuid(resolved) ? resolved : 'the id that "openstack image show" gives';
  report(
    `Pool ${name} has image: ${image}, a name, which can stand for another image in the next stack. Set it to ${id}.`,
  );
};

export const pinImagesById = defineRule({
  name: "pin-images-by-id",
  description: "A pool names its image by Glance id.",
  checks: { [ROLLOUT_TYPE]: [checkPinned] },
});

const checkAllowed: Check = (pool, report) => {
  const { images = [] } = pool.getConfig<{ images?: readonly string[] }>();
  if (images.length === 0) return;
  const image = textAt(pool.props, "pool", "image");
  if (image === undefined || matchesAny(images, image)) return;
  const id = isUuid(image) ? image.toLowerCase() : textAt(pool.props, "targetImageId");
  if (images.some((entry) => entry.toLowerCase() === id)) return;
  const resolved = isUuid(image) || id === undefined ? "" : ` (${id})`;
  const message = `Pool ${pool.name} has image: ${image}${resolved}, which is not on the list. Use one of ${images.join(", ")}.`;
  report(message);
};

export const allowedImages = defineRule({
  name: "allowed-images",
  description: "A pool runs an image from a list.",
  settings: { images: textList("Glance ids and names, with * for any text. An empty list allows all.") },
  checks: { [ROLLOUT_TYPE]: [checkAllowed] },
});
