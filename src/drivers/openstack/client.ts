import { connectOpenStack, type OpenStack } from "../../clients/openstack/index.ts";
import type { ClientFactory } from "../plugin.ts";

export const openStackClient: ClientFactory<OpenStack> = ({ access: { cloud, region }, env, cwd }, signal) =>
  connectOpenStack({ cloud, region, env, cwd, signal });
