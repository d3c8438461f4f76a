/** Two ways to share a costly set-up without making one test depend on another. */

const STEP_TIMEOUT_MS = 400_000;

type Work = () => unknown;

export interface Story {
  /** Adds a step, which runs once all those before it have passed. */
  step(name: string, work: Work): void;
}

export interface StoryHooks {
  readonly beforeStep?: Work;
  /** Runs after a step that failed as well. */
  readonly afterStep?: Work;
}

async function runWithTimeout(work: Work): Promise<void> {
  const timeout = Promise.withResolvers<never>();
  const timer = setTimeout(() => timeout.reject(new Error(`It took over ${STEP_TIMEOUT_MS} ms.`)), STEP_TIMEOUT_MS);
  try {
    await Promise.race([work(), timeout.promise]);
  } finally {
    clearTimeout(timer);
  }
}

/** The original stack is kept, because Mocha drops an error's `cause` when it runs files in parallel. */
function withHeading(heading: string, thrown: unknown): Error {
  const original = thrown instanceof Error ? thrown : new Error(String(thrown));
  const error = new Error(`${heading}\n${original.message}`);
  const frames = original.stack?.match(/^ +at .*/gm) ?? [];
  return Object.assign(error, { stack: [String(error), ...frames].join("\n") });
}

/** Declares one test whose steps build on each other. It ends at the first step that fails, and names that step. */
export function story(title: string, { beforeStep, afterStep }: StoryHooks = {}): Story {
  const steps: { name: string; work: Work }[] = [];
  it(title, async function () {
    // Each step has its own limit, so that a timeout names the step.
    this.timeout(0);
    if (steps.length === 0) throw new Error("The story has no step.");
    for (const [index, { name, work }] of steps.entries()) {
      try {
        await runWithTimeout(async () => {
          await beforeStep?.();
          await work();
        });
      } catch (error) {
        throw withHeading(`Step ${index + 1} of ${steps.length} failed: ${name}`, error);
      } finally {
        await afterStep?.();
      }
    }
  });
  return { step: (name, work) => void steps.push({ name, work }) };
}

/**
 * Runs `setUp` before the first test of the enclosing `describe`, and again after a test has failed. It suits tests
 * that, when they pass, leave things in a state from which each of the others can start.
 */
export function sharedSetUp(setUp: Work): void {
  let isReady = false;
  beforeEach(async () => {
    if (!isReady) await setUp();
    isReady = true;
  });
  afterEach(function () {
    if (this.currentTest.state === "failed") isReady = false;
  });
}
