// Further cases of a behaviour that the model cannot play. Only `npm run test:on-cluster` has the time for them.
export const RUNS_FURTHER = process.env.MODEL_TESTS === 'on-cluster';

/** For `test.for`: the cases that `npm test` runs, and the further ones. */
export const andFurther = <T>(always: T[], further: T[]) => (RUNS_FURTHER ? [...always, ...further] : always);

/** `further(test)(title, body)`. Other runs leave the test out, and do not count it as skipped. */
export const further = <T>(test: T) =>
  RUNS_FURTHER ? test : (Object.assign(() => undefined, { for: () => () => undefined }) as T);
