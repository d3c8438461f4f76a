import {
  cloudFault,
  type CloudsFile,
  findFile,
  mergeSettings,
  type Place,
  searchDirectories,
  type Tree,
  treeOf,
} from "./clouds-yaml.ts";
import { fillersFor, refuseOtherPlace, spellVariable, type Variables, variablesIn } from "./env-variables.ts";

export interface Choice extends Place {
  /** An entry of clouds.yaml. Defaults to `OS_CLOUD`, and without that the `OS_*` variables are used. */
  readonly cloud?: string | undefined;
  readonly region?: string | undefined;
}

/** One cloud's settings, with those under `auth` lifted to the top. */
export interface Source {
  readonly description: string;
  readonly region: string | undefined;
  /** The first of these keys that is set. */
  readonly get: (...keys: readonly string[]) => string | undefined;
  /** How the user writes this key here. */
  readonly spell: (key: string) => string;
}

/** The SDK's name for the cloud that the variables describe. */
const VARIABLES_CLOUD = "envvars";

const textOf = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined);

const getter =
  (settings: Tree): Source["get"] =>
  (...keys) =>
    keys.map((key) => textOf(settings[key])).find((value) => value !== undefined);

export function chooseSource(choice: Choice): Source {
  const variables = variablesIn(choice.env);
  const name = textOf(choice.cloud) ?? variables.cloud;
  if (name !== undefined && name !== (variables.cloud_name ?? VARIABLES_CLOUD))
    return fromFiles(name, choice, variables);
  if (variables.auth_url) return fromVariables(variables, choice);
  const file = findFile("clouds", choice);
  throw cloudFault(
    "no OpenStack credentials were found. Set this key or OS_CLOUD to an entry of clouds.yaml" +
      `${file ? ` (${describeEntries(file)})` : ""}, or set OS_AUTH_URL and the other OS_* variables.`,
  );
}

function fromVariables(variables: Variables, { region }: Choice): Source {
  return {
    description: "the OS_* environment variables",
    region: region ?? variables.region_name,
    get: getter(variables),
    spell: spellVariable,
  };
}

const entryIn = (file: CloudsFile | undefined, name: string): unknown => treeOf(file?.content.clouds)[name];

function describeEntries({ path, content }: CloudsFile): string {
  const names = Object.keys(treeOf(content.clouds));
  return `${path} has ${names.length > 0 ? names.join(", ") : 'no entry under "clouds"'}`;
}

function fromFiles(name: string, choice: Choice, variables: Variables): Source {
  const [clouds, secure] = [findFile("clouds", choice), findFile("secure", choice)];
  const holders = [clouds, secure].flatMap((file) => (file && entryIn(file, name) !== undefined ? file.path : []));
  const subject = `cloud "${name}"${choice.cloud ? "" : " (from OS_CLOUD)"}`;
  if (holders.length === 0) {
    throw cloudFault(
      clouds
        ? `there is no ${subject}: ${describeEntries(clouds)}. Name one of its entries, or add this one.`
        : `${subject} needs a clouds.yaml, and there is none in ${searchDirectories(choice).join(", ")}. ` +
            "Put it there, or set OS_CLIENT_CONFIG_FILE to its path.",
    );
  }
  const own = mergeSettings(entryIn(clouds, name), entryIn(secure, name));
  const place = `${subject} in ${holders.join(" and ")}`;
  const entry = mergeSettings(profileOf(own, choice), own);
  const { region, values } = chooseRegion(entry, choice.region, variables, place);
  const settings = flatten(mergeSettings(entry, values), place);
  if (!choice.cloud) {
    const url = textOf(settings.auth_url)?.replace("{region_name}", region ?? "");
    refuseOtherPlace({ ...settings, auth_url: url, region_name: choice.region ? undefined : region }, variables, place);
  }
  const fillers = fillersFor(settings, variables, !choice.cloud);
  const borrowed = Object.keys(fillers).map(spellVariable);
  return {
    description: borrowed.length > 0 ? `${place}, with ${borrowed.join(", ")}` : place,
    region,
    get: getter({ ...fillers, ...settings }),
    spell: (key) => (key in fillers ? spellVariable(key) : key),
  };
}

/** Where both places have a key, the `openstack` command takes the outer one and its SDK the inner. */
function flatten(entry: Tree, place: string): Tree {
  const auth = treeOf(entry.auth);
  const twice = Object.keys(auth).find((key) => textOf(entry[key]) !== undefined && entry[key] !== auth[key]);
  if (twice) throw cloudFault(`${place} has one ${twice} under auth and another beside it. Remove one.`);
  return mergeSettings(entry, auth);
}

function profileOf(entry: Tree, place: Place): unknown {
  const name = getter(entry)("profile", "cloud");
  if (name === undefined) return undefined;
  const file = findFile("clouds-public", place);
  const profile = treeOf(file?.content["public-clouds"])[name];
  if (profile === undefined && mergeSettings(entry, entry.auth).auth_url === undefined) {
    throw cloudFault(
      `the profile "${name}" is not in a clouds-public.yaml, and the SDK's built-in profiles are not known here. ` +
        "Add auth_url to the cloud's entry.",
    );
  }
  return profile;
}

const regionsIn = (written: unknown): Tree[] =>
  (Array.isArray(written) ? written : (textOf(written)?.split(",") ?? [])).map((item: unknown) =>
    typeof item === "string" ? { name: item.trim() } : treeOf(item),
  );

function chooseRegion(
  entry: Tree,
  configured: string | undefined,
  variables: Variables,
  place: string,
): { region: string | undefined; values: unknown } {
  // An old form lists them in region_name.
  const named = regionsIn(entry.region_name);
  const listed = named.length > 1 ? named : regionsIn(entry.regions);
  const only = named.length === 1 ? named[0]?.name : undefined;
  const region = [configured, only, variables.region_name, listed[0]?.name].map(textOf).find(Boolean);
  const found = listed.find(({ name }) => name === region);
  if (found || listed.length === 0 || region === only) return { region, values: found?.values };
  const names = listed.map(({ name }) => textOf(name)).join(", ");
  throw cloudFault(`${place} has no region "${region ?? ""}". Set region or OS_REGION_NAME to one of ${names}.`);
}
