/** A hook: `rotation.ts in` puts the node's server into the load balancer, and `out` takes it out. Safe to repeat. */
import { execFileSync } from "node:child_process";

interface Port {
  readonly "Fixed IP Addresses": readonly { readonly subnet_id: string; readonly ip_address: string }[];
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

const variable = (name: string): string => process.env[name] || fail(`${name} is not set.`);
const openstack = (...args: string[]): string => execFileSync("openstack", args, { encoding: "utf8" });
const list = (...args: string[]): unknown => JSON.parse(openstack(...args, "--format", "json"));

const direction = process.argv[2];
if (direction !== "in" && direction !== "out") fail("Usage: rotation.ts in|out");
const [server, pool] = [variable("NODE_ROLLOUT_SERVER_ID"), variable("BALANCER_POOL_ID")];

// A member is named after its server's id, since a later server may get the same name.
const members = list("loadbalancer", "member", "list", pool) as { id: string; name: string }[];
const member = members.find(({ name }) => name === server);

if (direction === "out" && member) openstack("loadbalancer", "member", "delete", "--wait", pool, member.id);

if (direction === "in" && !member) {
  const subnet = variable("SUBNET_ID");
  const addresses = (list("port", "list", "--server", server) as Port[]).flatMap((port) => port["Fixed IP Addresses"]);
  const address = addresses.find(({ subnet_id }) => subnet_id === subnet)?.ip_address;
  if (!address) fail(`Server ${server} has no address in subnet ${subnet}.`);
  const place = ["--subnet-id", subnet, "--address", address, "--protocol-port", variable("NODE_PORT")];
  openstack("loadbalancer", "member", "create", "--wait", "--name", server, ...place, pool);
}
