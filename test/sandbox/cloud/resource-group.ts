import type { Server } from "../servers.ts";
import type { Blueprint, Compute } from "./compute.ts";

/** One slot. It has neither field while it waits for the server that it replaces to go. */
interface Member {
  server?: Server;
  /** Why Nova made no server. */
  refusal?: string;
  /** Why Nova would not delete its server. The next update tries again. */
  undeleted?: string;
}

/** Heat's OS::Heat::ResourceGroup of servers. It knows nothing of Kubernetes, so it drains nothing. */
export class ResourceGroup {
  readonly blueprint: Blueprint;
  readonly #compute: Compute;
  readonly #prefix: string;
  readonly #members = new Map<string, Member>();
  readonly #retired = new Set<string>();
  #leaving: Server[] = [];

  constructor(compute: Compute, prefix: string, blueprint: Blueprint) {
    this.#compute = compute;
    this.#prefix = prefix;
    this.blueprint = blueprint;
  }

  /** Keeps the first `count` indexes that were never listed for removal. An entry that matches no member is ignored. */
  update(count: number, toRemove: readonly string[] = []): void {
    for (const [index, { server }] of this.#members) {
      if (toRemove.some((entry) => entry === index || entry === server?.id)) this.#retired.add(index);
    }
    const wanted = new Set<string>();
    for (let index = 0; wanted.size < count; index++) {
      if (!this.#retired.has(String(index))) wanted.add(String(index));
    }
    for (const [index, member] of this.#members) {
      member.undeleted = undefined;
      // Any update also replaces the members that failed.
      if (!wanted.has(index) || failureOf(member) !== undefined) this.#drop(index, member);
    }
    for (const index of wanted) if (!this.#members.has(index)) this.#members.set(index, {});
    this.advance();
  }

  /** Launches the members whose names are free. A server deleted by hand keeps its slot, and is not rebuilt. */
  advance(): void {
    this.#leaving = this.#leaving.filter((server) => this.#compute.exists(server));
    for (const [index, member] of this.#members) {
      const name = `${this.#prefix}-${index}`;
      if (member.server || member.refusal !== undefined || this.#leaving.some((old) => old.name === name)) continue;
      Object.assign(member, this.#compute.launch(name, this.blueprint));
    }
  }

  get failure(): string | undefined {
    for (const [index, member] of this.#members) {
      const failure = failureOf(member);
      if (failure !== undefined) return `resources[${index}]: ${failure}`;
    }
    return undefined;
  }

  get busy(): boolean {
    const building = ({ server }: Member): boolean => !server || server.status === "BUILD";
    return this.#leaving.length > 0 || this.#members.values().some(building);
  }

  get addresses(): string[] {
    return [...this.#members.values()].flatMap(({ server }) => server?.address ?? []);
  }

  #drop(index: string, member: Member): void {
    const { server } = member;
    if (server && this.#compute.isLocked(server)) {
      member.undeleted = `Conflict: Instance ${server.id} is locked (HTTP 409)`;
      return;
    }
    this.#members.delete(index);
    if (!server) return;
    this.#leaving.push(server);
    this.#compute.servers.remove(server.id);
  }
}

function failureOf({ server, refusal, undeleted }: Member): string | undefined {
  if (undeleted !== undefined) return undeleted;
  if (server?.status === "ERROR") {
    return `ResourceInError: Went to status ERROR due to "Message: ${server.fault ?? ""}, Code: 500"`;
  }
  if (server?.status === "BUILD" && server.deleting) return `NotFound: Instance ${server.id} could not be found.`;
  return refusal;
}
