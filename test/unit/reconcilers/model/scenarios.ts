import fc from 'fast-check';

const surge = fc.constantFrom('25%', 0, 1, 3, '100%');
const unavailable = fc.constantFrom('25%', 0, 1, 2, '50%');
const limits = { maxSurge: surge, maxUnavailable: unavailable };
const percent = fc.integer({ min: 1, max: 100 });
const someOf = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const routing = fc.constantFrom({ route: 'web' }, { route: 'web', routeHeader: 'X-Canary: 1' });
const withRoute = (options) => fc.tuple(options, routing).map((parts) => Object.assign({}, ...parts));
const oneWeight = (percent) => percent.map((weight) => ({ weight }));
const steps = fc
  .uniqueArray(percent, { minLength: 1, maxLength: 3 })
  .map((steps) => ({ steps: steps.toSorted((a, b) => a - b).join(), interval: '1s' }));
const blueGreen = fc.boolean().map((isSwitched) => ({ switch: isSwitched, hold: '2s' }));

/** By title: a strategy, and its options as a user might give them. */
export const RELEASES = {
  'a rolling update': ['rolling', someOf(limits)],
  'a drained rolling update': ['rolling', someOf(limits).map((options) => ({ ...options, drain: '2s' }))],
  'a recreate': ['recreate', fc.constant({})],
  'a canary at one weight': ['canary', oneWeight(percent)],
  'a canary in steps': ['canary', steps],
  'a blue/green release': ['blue-green', blueGreen],
  'a routed canary': ['canary', withRoute(fc.oneof(oneWeight(fc.integer({ min: 0, max: 100 })), steps))],
  'a routed blue/green release': ['blue-green', withRoute(blueGreen)],
};

export function scenarios([strategy, options]) {
  // Without a bias to small numbers, mishaps reach a release's last moves as often as its first.
  const move = fc.noBias(fc.integer({ min: 1, max: strategy === 'recreate' ? 8 : 30 }));
  return fc.record(
    {
      strategy: fc.constant(strategy),
      options,
      tag: fc.oneof(
        { weight: 2, arbitrary: fc.constant('good') },
        fc.constantFrom('missing-tag', 'crashing', 'dies-later', 'never-ready'),
      ),
      replicas: fc.integer({ min: 1, max: 10 }),
      // The Deployment's own limits. Without any, its strategy is Recreate.
      own: fc.option(
        fc.record(limits, { noNullPrototype: true }).filter((own) => own.maxSurge !== 0 || own.maxUnavailable !== 0),
        { nil: undefined },
      ),
      historyLimit: fc.constantFrom(10, 0),
      minReadySeconds: fc.constantFrom(0, 1),
      services: fc.constantFrom(['web'], ['web', 'admin'], ['web', 'shared'], ['shared'], []),
      // What an admission policy denies.
      denies: fc.constantFrom(undefined, undefined, 'selectors', 'labels', 'replicas'),
      publishesUnready: fc.constantFrom(false, false, false, true),
      autoscaled: fc.constantFrom(false, false, true),
      // When the autoscaler, if there is one, adds two replicas.
      scaleUpAt: fc.option(move, { nil: undefined, freq: 2 }),
      past: fc.constantFrom('none', 'none', 'ran this version', 'is stuck'),
      killsAt: fc.array(move, { maxLength: 6 }),
      abortAt: fc.option(move, { nil: undefined, freq: 3 }),
      abortDelay: fc.constantFrom(0, 0, 300, 1000, 2500),
      seed: fc.nat(),
    },
    { noNullPrototype: true },
  );
}
