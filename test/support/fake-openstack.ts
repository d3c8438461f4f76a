import { drivers } from "../../src/drivers/index.ts";
import { magnumPlugin } from "../../src/drivers/magnum/index.ts";
import { MagnumSession } from "../../src/drivers/magnum/session.ts";
import { DriverRegistry } from "../../src/drivers/registry.ts";

/**
 * The adapters that put a fake in the place of OpenStack. `open` is called as a login is. The fake's `driverFor` stands
 * in for Magnum's node groups, and all the rest of the Magnum driver is real.
 */
export function onFakeOpenStack(open, ...morePlugins) {
  const magnum = {
    ...magnumPlugin,
    connect: async (context) => new MagnumSession(context, (cloud, cluster) => cloud.driverFor(cluster)),
  };
  return {
    drivers: new DriverRegistry([magnum, ...morePlugins, ...drivers.all.slice(1)]),
    openClient: (_factory, connectionConfig, signal) => open(connectionConfig, signal),
  };
}
