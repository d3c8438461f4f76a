import { AUTH_URL, type ServiceName, urlOf } from "./settings.ts";

export interface Account {
  readonly username: string;
  readonly password: string;
  readonly projectName: string;
}

/** A small OpenStack client for the tests. It shares no code with the product's. */
export class CloudClient {
  readonly #account: Account;
  #login: { token: string; renewAt: number } | undefined;

  constructor(account: Account) {
    this.#account = account;
  }

  /** Sends bytes as they are, and any other body as JSON. Fails unless the status is a success. */
  async call<T = unknown>(service: ServiceName | "keystone", request: string, body?: object): Promise<T> {
    const [method, path = ""] = request.split(" ");
    const isBytes = body instanceof Uint8Array;
    const response = await fetch((service === "keystone" ? AUTH_URL : urlOf(service)) + path, {
      method,
      body: isBytes ? body : JSON.stringify(body),
      headers: {
        "x-auth-token": await this.#token(),
        "content-type": isBytes ? "application/octet-stream" : "application/json",
      },
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${service} answered ${request} with ${response.status}: ${text}`);
    return (text === "" ? undefined : JSON.parse(text)) as T;
  }

  async #token(): Promise<string> {
    if (this.#login && Date.now() < this.#login.renewAt) return this.#login.token;
    const { username: name, password, projectName } = this.#account;
    const domain = { id: "default" };
    const identity = { methods: ["password"], password: { user: { name, password, domain } } };
    const response = await fetch(`${AUTH_URL}/auth/tokens`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ auth: { identity, scope: { project: { name: projectName, domain } } } }),
    });
    const [token, text] = [response.headers.get("x-subject-token"), await response.text()];
    if (token === null) throw new Error(`Keystone refused ${name}: ${text}`);
    // Keystone's tokens last an hour.
    this.#login = { token, renewAt: Date.now() + 30 * 60_000 };
    return token;
  }
}
