import { createHookRunner } from "../hooks/index.ts";
import type { Adapters } from "./adapters.ts";

export const connectHooks: Adapters["hooks"] = ({ env, cwd }, signal) => createHookRunner({ env, cwd, signal });
