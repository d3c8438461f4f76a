import { randomUUID } from "node:crypto";
import { nextAddress } from "../addresses.ts";

export interface Named {
  readonly id: string;
  readonly name: string;
}

export interface Network extends Named {
  readonly subnetId: string;
}

export interface PortRequest {
  readonly networkId: string;
  readonly securityGroupIds: readonly string[];
  readonly name?: string;
  readonly description?: string;
}

export interface Port extends PortRequest {
  readonly id: string;
  readonly address: string;
  /** Nova deletes the ports that it made with their server, and only unbinds the others. */
  readonly madeByNova: boolean;
  serverId?: string;
}

/** What Neutron holds. */
export class Networking {
  networks: Network[] = [];
  securityGroups: Named[] = [];
  ports: Port[] = [];

  constructor() {
    this.reset();
  }

  addNetwork(name: string): string {
    const id = randomUUID();
    this.networks.push({ id, name, subnetId: randomUUID() });
    return id;
  }

  addSecurityGroup(name: string): string {
    const id = randomUUID();
    this.securityGroups.push({ id, name });
    return id;
  }

  addPort(request: PortRequest, madeByNova = false): Port {
    const port = { ...request, id: randomUUID(), address: nextAddress(), madeByNova };
    this.ports.push(port);
    return port;
  }

  get defaultGroupIds(): string[] {
    return this.securityGroups.filter(({ name }) => name === "default").map(({ id }) => id);
  }

  portsOf(serverId: string): Port[] {
    return this.ports.filter((port) => port.serverId === serverId);
  }

  release(serverId: string): void {
    this.ports = this.ports.filter((port) => port.serverId !== serverId || !port.madeByNova);
    for (const port of this.portsOf(serverId)) port.serverId = undefined;
  }

  reset(): void {
    Object.assign(this, { networks: [], securityGroups: [], ports: [] });
    this.addNetwork("private");
    this.addSecurityGroup("default");
    this.addSecurityGroup("nodes");
  }
}

export const macOf = ({ id }: Port): string => `fa:16:3e:${id.slice(0, 2)}:${id.slice(2, 4)}:${id.slice(4, 6)}`;
