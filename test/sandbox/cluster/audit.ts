import { createReadStream, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

export interface AuditEntry {
  readonly auditID: string;
  readonly verb: string;
  readonly requestURI: string;
  readonly user: { readonly username?: string };
  readonly objectRef?: { readonly resource?: string; readonly subresource?: string; readonly name?: string };
  readonly responseStatus?: { readonly code?: number };
}

const POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [{ level: "None", users: ["system:apiserver"] }, { level: "Metadata" }],
};

/** The API server's own account of who asked for what. */
export class AuditLog {
  readonly flags: readonly string[];
  readonly #file: string;
  #offset = 0;

  constructor(dir: string) {
    const policyFile = join(dir, "audit-policy.json");
    writeFileSync(policyFile, JSON.stringify(POLICY));
    this.#file = join(dir, "audit.log");
    this.flags = [`--audit-policy-file=${policyFile}`, `--audit-log-path=${this.#file}`, "--audit-log-maxsize=100000"];
  }

  /** Forgets all requests so far. */
  mark(): void {
    this.#offset = statSync(this.#file).size;
  }

  /** One entry for each request since the mark. A watch, logged as it starts and as it ends, counts once. */
  async requests(user?: string): Promise<AuditEntry[]> {
    const entries = new Map<string, AuditEntry>();
    for await (const line of createInterface({ input: createReadStream(this.#file, { start: this.#offset }) })) {
      // The server may be halfway through a line at the mark or at the end.
      if (!line.startsWith('{"kind":"Event"') || !line.endsWith('"}}')) continue;
      const entry = JSON.parse(line) as AuditEntry;
      if (user === undefined || entry.user.username === user) entries.set(entry.auditID, entry);
    }
    return [...entries.values()];
  }

  async countByUser(): Promise<Record<string, number>> {
    const byUser = Map.groupBy(await this.requests(), (entry) => entry.user.username ?? "unauthenticated");
    return Object.fromEntries(byUser.entries().map(([user, entries]) => [user, entries.length]));
  }
}
