import type { Labels, NodeTerms, Requirement, Selector } from "../../../engine/model/cluster.ts";
import { selectorOf } from "../../../engine/model/selectors.ts";
import type { RawLabelSelector, RawNodeSelector } from "../api-types.ts";

const requirementsOf = (raw: RawLabelSelector["matchExpressions"] = []): Selector =>
  raw.map(({ key, operator, values = [] }) => ({ key, operator: operator as Requirement["operator"], values }));

export const transformSelector = (raw: RawLabelSelector | null | undefined): Selector | undefined =>
  raw ? [...selectorOf(raw.matchLabels ?? {}), ...requirementsOf(raw.matchExpressions)] : undefined;

/** Kubernetes matches no node with an empty term, whereas an empty Selector matches all. */
export const transformNodeTerms = (raw: RawNodeSelector | undefined): NodeTerms | undefined =>
  raw?.nodeSelectorTerms
    .map((term) => [...requirementsOf(term.matchExpressions), ...requirementsOf(term.matchFields)])
    .filter((term) => term.length > 0);

export const pickLabels = (labels: Labels | undefined, isWanted: (key: string) => boolean): Labels =>
  Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => isWanted(key)));
