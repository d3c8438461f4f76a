import { randomUUID } from "node:crypto";
import { nextAddress } from "../addresses.ts";

export interface Named {
  readonly id: string;
  readonly name: string;
}

export interface Network extends Named {
  readonly subnetId: string;
  /** What its ports get unless they ask for something else. */
  readonly portSecurity: boolean;
}

export interface AddressPair {
  /** An address or a CIDR. */
  readonly address: string;
  /** Defaults to the port's own. */
  readonly mac?: string;
}

export interface PortSettings {
  name: string;
  description: string;
  securityGroupIds: readonly string[];
  portSecurity: boolean;
  allowedAddressPairs: readonly AddressPair[];
  vnicType: string;
}

export type PortRequest = Partial<PortSettings> & { readonly networkId: string };

export interface Port extends PortSettings {
  readonly networkId: string;
  readonly createdAt: Date;
  tags: readonly string[];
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

  addNetwork(name: string, { portSecurity = true } = {}): string {
    const id = randomUUID();
    this.networks.push({ id, name, subnetId: randomUUID(), portSecurity });
    return id;
  }

  addSecurityGroup(name: string): string {
    const id = randomUUID();
    this.securityGroups.push({ id, name });
    return id;
  }

  addPort(request: PortRequest, madeByNova = false): Port {
    const settings = { ...this.defaultsOf(request.networkId, request.portSecurity), ...request };
    const port = { ...settings, id: randomUUID(), address: nextAddress(), createdAt: new Date(), tags: [], madeByNova };
    this.ports.push(port);
    return port;
  }

  defaultsOf(networkId: string, portSecurity = this.hasPortSecurity(networkId)): PortSettings {
    const securityGroupIds = portSecurity ? this.defaultGroupIds : [];
    return { name: "", description: "", securityGroupIds, portSecurity, allowedAddressPairs: [], vnicType: "normal" };
  }

  hasPortSecurity(networkId: string): boolean {
    return this.networks.some(({ id, portSecurity }) => id === networkId && portSecurity);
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
