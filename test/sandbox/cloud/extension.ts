import type { Servers } from "../servers.ts";
import type { Compute } from "./compute.ts";
import type { Service } from "./http.ts";
import type { Inventory } from "./inventory.ts";
import type { TokenCheck } from "./tokens.ts";

export interface ExtensionContext {
  readonly dir: string;
  /** Keystone is not yet running when an extension gets this. */
  readonly authUrl: string;
  /** A front named `x` is served at `<frontsUrl>/x`. */
  readonly frontsUrl: string;
  readonly servers: Servers;
  readonly compute: Compute;
  readonly inventory: Inventory;
  readonly tokens: TokenCheck;
}

export interface Addition {
  /** By name. One that bears the name of a built-in front replaces it. */
  readonly fronts?: Readonly<Record<string, Service>>;
  /** URLs by service type. */
  readonly catalog?: Readonly<Record<string, string>>;
  /** Merged over the settings of run_magnum.py. */
  readonly magnumSettings?: Readonly<Record<string, unknown>>;
  /** Runs while Keystone and Magnum start. */
  start?(): Promise<void>;
  /** Runs before the rest of the cloud is reset. */
  reset?(): void | Promise<void>;
  stop?(): void | Promise<void>;
}

/** Adds a service to the cloud. */
export type Extension = (context: ExtensionContext) => Addition | Promise<Addition>;
