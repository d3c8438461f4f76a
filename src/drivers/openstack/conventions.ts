/** Magnum pools and Nova pools share these definitions, which need no connection. */
import * as value from "../../config/schema/values.ts";

export const MAGNUM_DRIVER = "magnum";
export const NOVA_DRIVER = "nova";

export const IMAGE_AND_FLAVOR_KEYS = {
  image: value.reference("a Glance image id or name"),
  flavor: value.reference("a Nova flavor name or id"),
};

/** The region is optional: `openstack:///<id>` or `openstack://<region>/<id>`. */
const PROVIDER_ID = /^openstack:\/\/(?:[^/]*\/)?([^/]+)$/;

export const serverIdOf = (providerId: string): string | undefined => PROVIDER_ID.exec(providerId)?.[1]?.toLowerCase();
