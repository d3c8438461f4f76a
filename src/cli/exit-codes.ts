/** Scripts rely on these, so none may change meaning. */
export const EXIT = {
  ok: 0,
  failed: 1,
  /** Nothing was changed, and nothing can be until a blocker is lifted. */
  blocked: 2,
  badInput: 3,
  nothingUnderWay: 4,
  interrupted: 130,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Returns the code of a command that has done several things. */
export const worstOf = (codes: readonly ExitCode[]): ExitCode =>
  [EXIT.failed, EXIT.blocked].find((code) => codes.includes(code)) ?? EXIT.ok;
