import {
  cloudConfigError,
  type CloudsFile,
  findCloudsFile,
  mergeSettings,
  type ProcessEnvironment,
  searchDirectories,
  type SettingsTree,
  asSettingsTree,
} from "./clouds-yaml.ts";
import {
  envDefaultsFor,
  assertEnvMatchesCloud,
  osVariableName,
  type OsVariables,
  osVariablesOf,
} from "./env-variables.ts";

export interface CloudSelection extends ProcessEnvironment {
  /** An entry of clouds.yaml. Defaults to `OS_CLOUD`, and without that the `OS_*` variables are used. */
  readonly cloud?: string | undefined;
  readonly region?: string | undefined;
}

/** One cloud's settings, with those under `auth` lifted to the top. */
export interface CloudSettings {
  readonly description: string;
  readonly region: string | undefined;
  /** Returns the value of the first of these keys that is set. */
  readonly get: (...keys: readonly string[]) => string | undefined;
  /** Returns the key as the user writes it in this source, such as `OS_AUTH_URL` for `auth_url`. */
  readonly displayKey: (key: string) => string;
}

/** The OpenStack SDK gives this name to the cloud that the OS_* variables describe. */
const VARIABLES_CLOUD = "envvars";

const textOf = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined);

const getter =
  (settings: SettingsTree): CloudSettings["get"] =>
  (...keys) =>
    keys.map((key) => textOf(settings[key])).find((value) => value !== undefined);

export function resolveCloudSettings(selection: CloudSelection): CloudSettings {
  const variables = osVariablesOf(selection.env);
  const name = textOf(selection.cloud) ?? variables.cloud;
  if (name !== undefined && name !== (variables.cloud_name ?? VARIABLES_CLOUD))
    return fromFiles(name, selection, variables);
  if (variables.auth_url) return fromVariables(variables, selection);
  const file = findCloudsFile("clouds", selection);
  throw cloudConfigError(
    "no OpenStack credentials were found. Set this key or OS_CLOUD to an entry of clouds.yaml" +
      `${file ? ` (${describeEntries(file)})` : ""}, or set OS_AUTH_URL and the other OS_* variables.`,
  );
}

function fromVariables(variables: OsVariables, { region }: CloudSelection): CloudSettings {
  return {
    description: "the OS_* environment variables",
    region: region ?? variables.region_name,
    get: getter(variables),
    displayKey: osVariableName,
  };
}

const entryIn = (file: CloudsFile | undefined, name: string): unknown => asSettingsTree(file?.content.clouds)[name];

function describeEntries({ path, content }: CloudsFile): string {
  const names = Object.keys(asSettingsTree(content.clouds));
  return `${path} has ${names.length > 0 ? names.join(", ") : 'no entry under "clouds"'}`;
}

function fromFiles(name: string, selection: CloudSelection, variables: OsVariables): CloudSettings {
  const [clouds, secure] = [findCloudsFile("clouds", selection), findCloudsFile("secure", selection)];
  const definingFiles = [clouds, secure].flatMap((file) =>
    file && entryIn(file, name) !== undefined ? file.path : [],
  );
  const subject = `cloud "${name}"${selection.cloud ? "" : " (from OS_CLOUD)"}`;
  if (definingFiles.length === 0) {
    throw cloudConfigError(
      clouds
        ? `there is no ${subject}: ${describeEntries(clouds)}. Name one of its entries, or add this one.`
        : `${subject} needs a clouds.yaml, and there is none in ${searchDirectories(selection).join(", ")}. ` +
            "Put it there, or set OS_CLIENT_CONFIG_FILE to its path.",
    );
  }
  const own = mergeSettings(entryIn(clouds, name), entryIn(secure, name));
  const location = `${subject} in ${definingFiles.join(" and ")}`;
  const entry = mergeSettings(profileOf(own, selection), own);
  const { region, values } = chooseRegion(entry, selection.region, variables, location);
  const settings = flatten(mergeSettings(entry, values), location);
  if (!selection.cloud) {
    const url = textOf(settings.auth_url)?.replace("{region_name}", region ?? "");
    assertEnvMatchesCloud(
      { ...settings, auth_url: url, region_name: selection.region ? undefined : region },
      variables,
      location,
    );
  }
  const envDefaults = envDefaultsFor(settings, variables, !selection.cloud);
  const envNames = Object.keys(envDefaults).map(osVariableName);
  return {
    description: envNames.length > 0 ? `${location}, with ${envNames.join(", ")}` : location,
    region,
    get: getter({ ...envDefaults, ...settings }),
    displayKey: (key) => (key in envDefaults ? osVariableName(key) : key),
  };
}

/**
 * Lifts the keys under `auth` to the top. A key with two different values is refused, because the `openstack` command
 * takes the outer value and its SDK the inner one.
 */
function flatten(entry: SettingsTree, location: string): SettingsTree {
  const auth = asSettingsTree(entry.auth);
  const conflictingKey = Object.keys(auth).find((key) => textOf(entry[key]) !== undefined && entry[key] !== auth[key]);
  if (conflictingKey)
    throw cloudConfigError(`${location} has one ${conflictingKey} under auth and another beside it. Remove one.`);
  return mergeSettings(entry, auth);
}

function profileOf(entry: SettingsTree, environment: ProcessEnvironment): unknown {
  const name = getter(entry)("profile", "cloud");
  if (name === undefined) return undefined;
  const file = findCloudsFile("clouds-public", environment);
  const profile = asSettingsTree(file?.content["public-clouds"])[name];
  if (profile === undefined && mergeSettings(entry, entry.auth).auth_url === undefined) {
    throw cloudConfigError(
      `the profile "${name}" is not in a clouds-public.yaml, and the SDK's built-in profiles are not known here. ` +
        "Add auth_url to the cloud's entry.",
    );
  }
  return profile;
}

const regionsIn = (written: unknown): SettingsTree[] =>
  (Array.isArray(written) ? written : (textOf(written)?.split(",") ?? [])).map((item: unknown) =>
    typeof item === "string" ? { name: item.trim() } : asSettingsTree(item),
  );

function chooseRegion(
  entry: SettingsTree,
  configured: string | undefined,
  variables: OsVariables,
  location: string,
): { region: string | undefined; values: unknown } {
  // Older files list several regions in region_name, separated by commas.
  const named = regionsIn(entry.region_name);
  const listed = named.length > 1 ? named : regionsIn(entry.regions);
  const only = named.length === 1 ? named[0]?.name : undefined;
  const region = [configured, only, variables.region_name, listed[0]?.name].map(textOf).find(Boolean);
  const found = listed.find(({ name }) => name === region);
  if (found || listed.length === 0 || region === only) return { region, values: found?.values };
  const names = listed.map(({ name }) => textOf(name)).join(", ");
  throw cloudConfigError(
    `${location} has no region "${region ?? ""}". Set region or OS_REGION_NAME to one of ${names}.`,
  );
}
