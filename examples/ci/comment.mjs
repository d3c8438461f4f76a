// `node comment.mjs FILE` keeps one comment on this GitHub pull request or GitLab merge request up to date.
import { readFileSync } from "node:fs";

const MARKER = "<!-- node-rollout-plan -->";
const PAGE_SIZE = 100;

function variable(name) {
  if (!process.env[name]) throw new Error(`${name} is not set.`);
  return process.env[name];
}

async function call(method, url, body) {
  const token = variable(process.env.GITLAB_CI ? "GITLAB_TOKEN" : "GITHUB_TOKEN");
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify({ body }) });
  if (response.ok) return response.json();
  throw new Error(`${method} ${url} answered ${response.status}. Check that the token may write comments.`);
}

function github() {
  const issues = `${variable("GITHUB_API_URL")}/repos/${variable("GITHUB_REPOSITORY")}/issues`;
  return {
    comments: `${issues}/${variable("PULL_REQUEST")}/comments`,
    isOurs: ({ user }) => user?.login === "github-actions[bot]",
    update: (id, body) => call("PATCH", `${issues}/comments/${id}`, body),
  };
}

async function gitlab() {
  const api = variable("CI_API_V4_URL");
  const project = `${api}/projects/${variable("CI_MERGE_REQUEST_PROJECT_ID")}`;
  const comments = `${project}/merge_requests/${variable("CI_MERGE_REQUEST_IID")}/notes`;
  const self = await call("GET", `${api}/user`);
  return {
    comments,
    isOurs: ({ author }) => author.id === self.id,
    update: (id, body) => call("PUT", `${comments}/${id}`, body),
  };
}

/** Somebody who quotes the plan has the marker too, so the author counts. */
async function findOurs({ comments, isOurs }) {
  for (let page = 1; ; page++) {
    const found = await call("GET", `${comments}?per_page=${PAGE_SIZE}&page=${page}`);
    const ours = found.find((comment) => isOurs(comment) && comment.body.startsWith(MARKER));
    if (ours || found.length < PAGE_SIZE) return ours;
  }
}

/** An earlier "ready" must not outlive a plan that could not be made, or stand above a preview that failed. */
function compose(plan) {
  const text = plan.startsWith(MARKER) ? plan.slice(MARKER.length) : "\n**No plan could be made.** See the job's log.";
  const warning = process.env.PREVIEW === "failure" ? "\n**`pulumi preview` failed.** See the job's log.\n" : "";
  return MARKER + warning + text;
}

try {
  if (!process.argv[2]) throw new Error("Usage: comment.mjs FILE");
  const body = compose(readFileSync(process.argv[2], "utf8"));
  const host = process.env.GITLAB_CI ? await gitlab() : github();
  const ours = await findOurs(host);
  await (ours ? host.update(ours.id, body) : call("POST", host.comments, body));
} catch (error) {
  console.error(`The comment was not posted: ${error.message}`, error.cause?.message ?? "");
  process.exitCode = 1;
}
