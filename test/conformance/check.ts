import type { Fixtures } from "./fixtures.ts";
import type { Member } from "./member.ts";

/** Declares one test, like Mocha's `it`. */
export type Check = (title: string, test: (context: Member & { given: Fixtures }) => Promise<void>) => void;
