/** Names this process for the history. */
import { hostname, userInfo } from "node:os";
import type { Env } from "../../lib/env.ts";

const MAX_LENGTH = 200;

export function userAtHost(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under a uid that has no name.
    return `unknown@${hostname()}`;
  }
}

/** The user and the host of a CI job say little, so GitHub's, GitLab's and Jenkins's jobs are named by their address. */
function ciJobOf(env: Env): string | undefined {
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: repository, GITHUB_RUN_ID: run } = env;
  const job = server && repository && run ? `${server}/${repository}/actions/runs/${run}` : env.CI_JOB_URL;
  const url = job || env.BUILD_URL;
  const person = env.GITHUB_ACTOR || env.GITLAB_USER_LOGIN;
  return url && (person ? `${person} in ${url}` : url);
}

export const runnerNameOf = (env: Env): string => (ciJobOf(env) || userAtHost()).slice(0, MAX_LENGTH);
