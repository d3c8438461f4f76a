import {
  cloudFault,
  type CloudsFile,
  type Env,
  findFile,
  mergeSettings,
  type Place,
  searchDirectories,
  type Tree,
  treeOf,
} from "./files.ts";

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

export async function chooseSource(choice: Choice): Promise<Source> {
  const name = textOf(choice.cloud) ?? textOf(choice.env.OS_CLOUD);
  if (name !== undefined && name !== VARIABLES_CLOUD) return fromFiles(name, choice);
  if (choice.env.OS_AUTH_URL) return fromVariables(choice);
  const file = await findFile("clouds", choice);
  throw cloudFault(
    "no OpenStack credentials were found. Set this key or OS_CLOUD to an entry of clouds.yaml" +
      `${file ? ` (${describeEntries(file)})` : ""}, or set OS_AUTH_URL and the other OS_* variables.`,
  );
}

function fromVariables({ env, region }: Choice): Source {
  const variables = Object.entries(env).filter(([name]) => name.startsWith("OS_"));
  const get = getter(Object.fromEntries(variables.map(([name, value]) => [name.slice(3).toLowerCase(), value])));
  return {
    description: "the OS_* environment variables",
    region: region ?? get("region_name"),
    get,
    spell: (key) => `OS_${key.toUpperCase()}`,
  };
}

const entryIn = (file: CloudsFile | undefined, name: string): unknown => treeOf(file?.content.clouds)[name];

function describeEntries({ path, content }: CloudsFile): string {
  const names = Object.keys(treeOf(content.clouds));
  return `${path} has ${names.length > 0 ? names.join(", ") : 'no entry under "clouds"'}`;
}

async function fromFiles(name: string, choice: Choice): Promise<Source> {
  const [clouds, secure] = await Promise.all([findFile("clouds", choice), findFile("secure", choice)]);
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
  const entry = mergeSettings(await profileOf(own, choice), own);
  const { region, values } = chooseRegion(entry, choice);
  const regional = mergeSettings(entry, values);
  const settings = mergeSettings(regional, regional.auth);
  const password = missingPassword(settings, choice.env);
  return {
    description: `${subject} in ${holders.join(" and ")}${password ? ", with OS_PASSWORD" : ""}`,
    region,
    get: getter({ ...settings, ...(password && { password }) }),
    spell: (key) => key,
  };
}

/** The clouds.yaml that Horizon hands out has no password. */
const missingPassword = (settings: Tree, env: Env): string | undefined =>
  settings.password === undefined && settings.application_credential_secret === undefined ? env.OS_PASSWORD : undefined;

async function profileOf(entry: Tree, place: Place): Promise<unknown> {
  const name = getter(entry)("profile", "cloud");
  if (name === undefined) return undefined;
  const file = await findFile("clouds-public", place);
  const profile = treeOf(file?.content["public-clouds"])[name];
  if (profile === undefined && mergeSettings(entry, entry.auth).auth_url === undefined) {
    throw cloudFault(
      `the profile "${name}" is not in a clouds-public.yaml, and the SDK's built-in profiles are not known here. ` +
        "Add auth_url to the cloud's entry.",
    );
  }
  return profile;
}

function chooseRegion(entry: Tree, choice: Choice): { region: string | undefined; values: unknown } {
  const listed = (Array.isArray(entry.regions) ? entry.regions : []).map((item: unknown): Tree =>
    typeof item === "string" ? { name: item } : treeOf(item),
  );
  const region = [choice.region, entry.region_name, choice.env.OS_REGION_NAME, listed[0]?.name]
    .map(textOf)
    .find((name) => name !== undefined);
  return { region, values: listed.find(({ name }) => name === region)?.values };
}
