import { randomUUID } from "node:crypto";
import { ok, type Reply, type Request, type Service } from "../cloud/http.ts";

/** Keystone's mapping makes this group's users members of the sandbox's project. */
export const MAPPED_GROUP = "operators";

export const OIDC_ACCOUNTS = {
  client: { id: "rollout", secret: "sandbox-client-secret" },
  publicClientId: "openstack-cli",
  user: { username: "ann", password: "sandbox-oidc-password" },
  /** This user is in no group that the mapping knows. */
  guest: { username: "guest", password: "sandbox-guest-password" },
} as const;

const FORM = "application/x-www-form-urlencoded";
const SCOPES = ["openid", "profile", "email"];
const TOKEN_LIFETIME_SECONDS = 300;

const refusal = (error: string, status = 400): Reply => ({ status, body: { error } });

/** An OpenID Connect provider with the two grants that need no browser (RFC 6749, sections 4.3 and 4.4). */
export class IdentityProvider {
  /** The `grant_type` of each request that got tokens. */
  readonly grants: string[] = [];
  readonly #claims = new Map<string, object>();

  /** Every token that has been issued. */
  get tokens(): string[] {
    return [...this.#claims.keys()];
  }

  readonly service: Service = (request) => {
    const form = new URLSearchParams(request.body);
    switch (`${request.method} ${request.path}`) {
      case "GET /.well-known/openid-configuration":
        return ok({
          issuer: request.base,
          token_endpoint: `${request.base}/token`,
          introspection_endpoint: `${request.base}/introspect`,
          grant_types_supported: ["password", "client_credentials"],
        });
      case "POST /token":
        return request.headers["content-type"] === FORM ? this.#grant(request, form) : refusal("invalid_request");
      case "POST /introspect":
        return ok(this.#claims.get(form.get("token") ?? "") ?? { active: false });
      default:
        return { status: 404, body: "Not Found" };
    }
  };

  #grant({ base, headers }: Request, form: URLSearchParams): Reply {
    const { client, publicClientId, user, guest } = OIDC_ACCOUNTS;
    const isConfidential = headers.authorization === `Basic ${btoa(`${client.id}:${client.secret}`)}`;
    if (!isConfidential && form.get("client_id") !== publicClientId) return refusal("invalid_client", 401);
    const scopes = form.get("scope")?.split(" ") ?? [];
    if (scopes.some((scope) => !SCOPES.includes(scope))) return refusal("invalid_scope");

    const grant = form.get("grant_type");
    if (grant !== "password" && grant !== "client_credentials") return refusal("unsupported_grant_type");
    if (grant === "client_credentials" && !isConfidential) return refusal("unauthorized_client");
    const person = [user, guest].find(
      ({ username, password }) => username === form.get("username") && password === form.get("password"),
    );
    if (grant === "password" && !person) return refusal("invalid_grant");

    this.grants.push(grant);
    const sub = person?.username ?? `service-account-${client.id}`;
    return this.#tokensFor({ iss: base, sub, groups: person === guest ? ["guests"] : ["staff", MAPPED_GROUP] }, scopes);
  }

  #tokensFor(claims: object, scopes: readonly string[]): Reply {
    const issue = (): string => {
      const token = randomUUID();
      this.#claims.set(token, { active: true, ...claims });
      return token;
    };
    const identity = scopes.includes("openid") && { id_token: issue() };
    return ok({ access_token: issue(), token_type: "Bearer", expires_in: TOKEN_LIFETIME_SECONDS, ...identity });
  }
}
