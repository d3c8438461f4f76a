/** A hash covers a reference as the config spells it, so an id in place of a name has another hash. */
import { withIdOrName } from "../../clients/openstack/names.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { textsIn } from "../unicode-spellings.ts";
import type { NovaClients } from "./clients.ts";
import type { NovaSpec } from "./schema.ts";

/** Without a record of the old settings, each reference may have been a name or an id. This allows for ten of them. */
const MAX_SPELLINGS = 2 ** 10;

type LookupClients = Pick<NovaClients, "nova" | "neutron" | "cinder">;
type Kind = "network" | "securityGroup" | "serverGroup" | "volumeType";

interface Named {
  readonly id: string;
  readonly name?: string | null | undefined;
}

/** A security group on a port has that port's network as `port`, as it may be spelled otherwise elsewhere. */
interface Reference {
  readonly kind: Kind;
  readonly text: string;
  readonly port?: string | undefined;
}

const keyOf = ({ kind, text, port }: Reference): string => JSON.stringify([kind, text, port]);

function mapReferences(nova: NovaSpec, map: (reference: Reference) => string): NovaSpec {
  const { networks, securityGroups, ports, serverGroup, bootVolume } = nova;
  const list = (kind: Kind, texts: readonly string[], port?: string): string[] => [
    ...new Set(texts.map((text) => map({ kind, text, port }))),
  ];
  return {
    ...nova,
    networks: list("network", networks),
    securityGroups: list("securityGroup", securityGroups),
    ports: Object.fromEntries(
      Object.entries(ports).map(([text, port]) => [
        map({ kind: "network", text }),
        { ...port, securityGroups: port.securityGroups && list("securityGroup", port.securityGroups, text) },
      ]),
    ),
    serverGroup: serverGroup && map({ kind: "serverGroup", text: serverGroup }),
    bootVolume: bootVolume && {
      ...bootVolume,
      type: bootVolume.type && map({ kind: "volumeType", text: bootVolume.type }),
    },
  };
}

function referencesIn(nova: NovaSpec): Reference[] {
  const found = new Map<string, Reference>();
  mapReferences(nova, (reference) => {
    found.set(keyOf(reference), reference);
    return reference.text;
  });
  return [...found.values()];
}

async function lookUp({ neutron, nova, cinder }: LookupClients, kind: Kind, text: string): Promise<readonly Named[]> {
  if (kind === "network") return neutron.networks(text);
  if (kind === "securityGroup") return neutron.securityGroups(text);
  return withIdOrName(kind === "serverGroup" ? await nova.serverGroups() : await cinder.volumeTypes(), text);
}

/** A name that several resources share stands for none, since nothing tells which of them the servers have. */
async function synonymsOf(find: (text: string) => Promise<readonly Named[]>, text: string): Promise<string[]> {
  const [only, another] = await find(text);
  if (!only || another) return [text];
  const named = only.name ? await find(only.name) : [];
  const isNameUnique = named.length === 1 && named[0]?.id === only.id;
  return [...new Set([text, only.id, ...(isNameUnique && only.name ? [only.name] : [])])];
}

/**
 * Lists settings that name the same resources as `nova`. Where the earlier settings are known, a reference keeps only
 * the spellings that those have. A failed lookup is thrown, because a guess could replace every server.
 */
export async function referenceSpellings(
  clients: LookupClients,
  nova: NovaSpec,
  earlier: NovaSpec | undefined,
): Promise<NovaSpec[]> {
  const cache = new AsyncCache<readonly Named[]>();
  const known = new Set(textsIn(earlier).map((text) => text.normalize()));
  let choices: ReadonlyMap<string, string>[] = [new Map()];
  for (const reference of referencesIn(nova)) {
    const { kind, text } = reference;
    const all = await synonymsOf((each) => cache.get(`${kind} ${each}`, () => lookUp(clients, kind, each)), text);
    const likely = earlier ? all.filter((each) => known.has(each.normalize())) : all;
    choices = (likely.length > 0 ? likely : [text])
      .flatMap((spelling) => choices.map((choice) => new Map(choice).set(keyOf(reference), spelling)))
      .slice(0, MAX_SPELLINGS);
  }
  return choices.map((choice) => mapReferences(nova, (reference) => choice.get(keyOf(reference)) ?? reference.text));
}
