/** What a management cluster needs installed: Cluster API's own definitions and webhooks, and those of a provider. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { loadAll } from "js-yaml";
import type { Manifest } from "../cluster/kinds.ts";

/** Each names a release of Cluster API by the newest API that it serves: 1.14 and 1.10. */
export type ApiVersion = "v1beta2" | "v1beta1";

export const INFRASTRUCTURE_GROUP = "infrastructure.cluster.x-k8s.io";
export const BOOTSTRAP_GROUP = "bootstrap.cluster.x-k8s.io";

export const releaseFolder = (version: ApiVersion): string =>
  join(import.meta.dirname, "../../../.tools/cluster-api", version);

interface Definition extends Manifest<"CustomResourceDefinition"> {
  readonly spec: { readonly versions: readonly { readonly name: string }[]; readonly [field: string]: unknown };
}

interface WebhookConfiguration extends Manifest {
  readonly webhooks: readonly { readonly clientConfig: { readonly service: { readonly path: string } } }[];
}

const documentsOf = (file: string): unknown[] => loadAll(readFileSync(file, "utf8")).filter(Boolean);

const documentsIn = (folder: string): Definition[] =>
  readdirSync(folder).flatMap((file) => documentsOf(join(folder, file))) as Definition[];

/** Cluster API finds a provider's version by this label. */
const withContract = (definition: Definition, version: ApiVersion): Definition => ({
  ...definition,
  metadata: { name: definition.metadata.name, labels: { [`cluster.x-k8s.io/${version}`]: version } },
});

function schemaless(kind: string, version: ApiVersion): Definition {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${INFRASTRUCTURE_GROUP}` },
    spec: { group: INFRASTRUCTURE_GROUP, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

/** The kubeadm provider's manager does not run, so its real schemas are served in one version, with no conversion. */
export function providerDefinitions(version: ApiVersion): Manifest[] {
  const kubeadm = documentsIn(join(releaseFolder(version), "module/bootstrap/kubeadm/config/crd/bases")).map(
    (each) => ({
      ...each,
      spec: { ...each.spec, versions: each.spec.versions.filter(({ name }) => name === version) },
    }),
  );
  const kinds = [
    "OpenStackCluster",
    "OpenStackMachine",
    "OpenStackMachineTemplate",
    "RackMachine",
    "RackMachineTemplate",
  ];
  return [...kubeadm, ...kinds.map((kind) => schemaless(kind, version))].map((each) => withContract(each, version));
}

export function coreDefinitions(version: ApiVersion, webhookUrl: string, certificate: string): Manifest[] {
  const clientConfig = (path: string) => ({ url: webhookUrl + path, caBundle: btoa(certificate) });
  const config = join(releaseFolder(version), "core/config");
  const webhook = { conversionReviewVersions: ["v1"], clientConfig: clientConfig("/convert") };
  const definitions = documentsIn(join(config, "crd/bases")).map((each) =>
    each.spec.versions.length > 1
      ? { ...each, spec: { ...each.spec, conversion: { strategy: "Webhook", webhook } } }
      : each,
  );
  const admission = (documentsOf(join(config, "webhook/manifests.yaml")) as WebhookConfiguration[]).map((each) => ({
    ...each,
    webhooks: each.webhooks.map((hook) => ({ ...hook, clientConfig: clientConfig(hook.clientConfig.service.path) })),
  }));
  return [...definitions, ...admission];
}
