/** MODEL_RUNS raises the number of random cases, and MODEL_SEED picks others. */
export const propertyOptions = {
  numRuns: Number(process.env.MODEL_RUNS ?? 25),
  seed: Number(process.env.MODEL_SEED ?? 1),
  endOnFailure: true,
};
