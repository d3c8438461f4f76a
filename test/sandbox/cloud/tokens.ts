import type { Service } from "./http.ts";

/** Does what keystonemiddleware does in front of each real service. */
export class TokenCheck {
  readonly #authUrl: string;
  readonly #expiries = new Map<string, number>();

  constructor(authUrl: string) {
    this.#authUrl = authUrl;
  }

  /** Requires a valid token for everything but the version documents at `openPaths`. */
  guard(service: Service, openPaths: readonly string[]): Service {
    return async (request) => {
      const token = request.headers["x-auth-token"];
      if (openPaths.includes(request.path) || (typeof token === "string" && (await this.#isValid(token)))) {
        return service(request);
      }
      return {
        status: 401,
        headers: { "WWW-Authenticate": `Keystone uri="${this.#authUrl}"` },
        body: { error: { code: 401, title: "Unauthorized", message: "The request requires authentication." } },
      };
    };
  }

  async #isValid(token: string): Promise<boolean> {
    const expiry = this.#expiries.get(token) ?? (await this.#fetchExpiry(token));
    this.#expiries.set(token, expiry);
    return Date.now() < expiry;
  }

  async #fetchExpiry(token: string): Promise<number> {
    const response = await fetch(`${this.#authUrl}/auth/tokens?nocatalog`, {
      headers: { "X-Auth-Token": token, "X-Subject-Token": token },
    });
    if (response.status >= 500) throw new Error(`Keystone answered ${response.status}.`);
    const { token: found } = (await response.json()) as { token?: { expires_at: string; project?: unknown } };
    return found?.project === undefined ? 0 : Date.parse(found.expires_at);
  }
}
