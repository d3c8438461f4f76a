import { ConfigError } from "../../../lib/errors.ts";
import type { Credentials } from "../auth/credentials.ts";
import { cloudConfigError } from "../auth/clouds-yaml.ts";

export interface ServiceKind {
  readonly name: string;
  /** The catalog may list the service under any of these types. The preferred one comes first. */
  readonly types: readonly [string, ...string[]];
  /** This is appended to an address that names no API version. */
  readonly versionPath: string;
  /** An address with this version ignores microversions, which only `versionPath` honours. */
  readonly legacyVersionPath?: string;
  /** Advice after a 403 names these roles, if `member` may not be enough. */
  readonly roles?: string;
}

export interface CatalogEntry {
  readonly type: string;
  readonly endpoints: readonly { interface: string; url: string; region?: string | null | undefined }[];
}

export interface Project {
  readonly id: string;
  readonly catalog: readonly CatalogEntry[];
}

type EndpointOptions = Pick<Credentials, "source" | "region" | "interface" | "serviceSetting">;

const VERSIONED_PATH = /\/v\d+(\.\d+)?(\/[^/]+)?$/;

/** The service's versioned root, with no slash at its end. */
export function endpointOf(kind: ServiceKind, project: Project, options: EndpointOptions): string {
  const written = options.serviceSetting(kind.types, "endpoint_override") ?? fromCatalog(kind, project, options);
  const fill = (text: string): string => text.replace(/[%$]\((project|tenant)_id\)s/, project.id);
  const url = URL.parse(fill(written));
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw cloudConfigError(
      `${kind.name}'s address is not a URL. Set ${overrideKey(kind)} in ${options.source}.`,
      "CloudUnreachable",
    );
  }
  const path = url.pathname.replace(/\/+$/, "");
  return `${url.origin}${path}${VERSIONED_PATH.test(path) ? "" : fill(kind.versionPath)}`;
}

/** If `root` is the service's legacy address, returns the one beside it that honours microversions. */
export function microversionRootOf({ legacyVersionPath, versionPath }: ServiceKind, root: string): string | undefined {
  const match = VERSIONED_PATH.exec(root);
  const projectPath = match?.[2] ?? "";
  if (legacyVersionPath === undefined || match?.[0] !== legacyVersionPath + projectPath) return undefined;
  return root.slice(0, match.index) + versionPath + projectPath;
}

/** The region that is asked for, or else the only one in which the catalog has this service. */
export function regionOf(kind: ServiceKind, { catalog }: Project, options: EndpointOptions): string {
  const offered = catalog.filter(({ type }) => kind.types.includes(type)).flatMap(({ endpoints }) => endpoints);
  return options.serviceSetting(kind.types, "region_name") ?? options.region ?? offered[0]?.region ?? "";
}

export const overrideKey = ({ types }: ServiceKind): string => `${types[0].replaceAll("-", "_")}_endpoint_override`;

function fromCatalog(kind: ServiceKind, { catalog }: Project, options: EndpointOptions): string {
  const { source, serviceSetting } = options;
  const region = serviceSetting(kind.types, "region_name") ?? options.region;
  const written = serviceSetting(kind.types, "interface") ?? serviceSetting(kind.types, "endpoint_type");
  const endpointInterface = (written ?? options.interface).replace(/URL$/, "");
  const offered = kind.types
    .flatMap((type) => catalog.filter((entry) => entry.type === type))
    .flatMap(({ endpoints }) => endpoints)
    .filter((endpoint) => endpoint.interface === endpointInterface);
  if (offered.length === 0) {
    throw cloudConfigError(
      `with ${source}, the catalog has no ${endpointInterface} endpoint of ${kind.name} (${kind.types[0]}). ` +
        `Choose another interface, or set ${overrideKey(kind)}.`,
      "CloudUnreachable",
    );
  }
  const regions = [...new Set(offered.map((endpoint) => endpoint.region ?? ""))];
  const wanted = region ?? (regions.length === 1 ? regions[0] : undefined);
  const chosen = offered.find((endpoint) => (endpoint.region ?? "") === wanted);
  if (chosen) return chosen.url;
  const problem = region === undefined ? "is in several regions" : `is not in region "${region}"`;
  throw new ConfigError([
    {
      path: "region",
      reason: "CloudUnreachable",
      message: `with ${source}, ${kind.name} ${problem}. Choose one of ${regions.join(", ")}.`,
    },
  ]);
}
