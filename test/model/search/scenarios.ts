import fc from 'fast-check';
import { allowsAMove } from './apps.js';
import { DRAIN_MS } from './promises.js';

export const SEED = Number(process.env.SEED ?? 1);

const record = (fields) => fc.record(fields, { noNullPrototype: true });
const someOf = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const joined = (...parts) => fc.tuple(...parts).map((each) => Object.assign({}, ...each));
const upTo = (max) => fc.integer({ min: 1, max });
const oneOf = fc.constantFrom;

const drain = `${DRAIN_MS / 1000}s`;
const limits = { maxSurge: oneOf('25%', 0, 1, 3, '100%'), maxUnavailable: oneOf('25%', 0, 1, 2, '50%') };
const givenLimits = someOf(limits).filter(allowsAMove);
/** A Deployment without limits of its own has the strategy Recreate. */
const ownLimits = fc.option(record(limits).filter(allowsAMove), { nil: undefined });
const weight = (percent = upTo(100)) => percent.map((weight) => ({ weight, drain }));
const steps = fc
  .uniqueArray(upTo(100), { minLength: 1, maxLength: 3 })
  .map((steps) => ({ steps: steps.toSorted((a, b) => a - b).join(), interval: '1s', drain }));
const canary = fc.oneof(weight(), steps);
const blueGreen = fc.boolean().map((isSwitched) => ({ switch: isSwitched, hold: '2s', drain }));
const routed = (options) => joined(options, oneOf({ route: 'web' }, { route: 'web', routeHeader: 'X-Canary: 1' }));
const gated = fc.constant({ checkJob: 'test/fixtures/passing-job.yaml' });
const none = fc.constant({});
const minReadySeconds = oneOf(0, 1);

const SHAPES = {
  deployment: {
    replicas: upTo(10),
    own: ownLimits,
    historyLimit: oneOf(10, 0),
    minReadySeconds,
    services: oneOf(['web'], ['web', 'admin'], ['web', 'shared'], ['shared'], []),
    // What an admission policy denies.
    denies: oneOf(undefined, undefined, 'selectors', 'labels', 'replicas'),
    publishesUnready: oneOf(false, false, false, true),
    autoscaled: oneOf(false, false, true),
    past: oneOf('none', 'none', 'ran this version', 'is stuck'),
  },
  statefulSet: {
    replicas: upTo(5),
    own: oneOf(
      { type: 'OnDelete' },
      ...[0, 0, 1, 2].map((partition) => ({ rollingUpdate: { partition }, type: 'RollingUpdate' })),
    ),
    order: oneOf('OrderedReady', 'Parallel'),
    whenScaled: oneOf('Retain', 'Delete'),
    minReadySeconds,
  },
  daemonSet: {
    replicas: upTo(5),
    own: oneOf(
      { type: 'OnDelete' },
      ...[1, 2, '50%'].map((maxUnavailable) => ({ type: 'RollingUpdate', rollingUpdate: { maxUnavailable } })),
      { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    ),
    minReadySeconds,
  },
  pair: { replicas: upTo(6), own: ownLimits, isSecondNew: fc.boolean(), selectsBoth: fc.boolean(), minReadySeconds },
  application: { replicas: upTo(4), addsWorkload: fc.boolean() },
};

const mostly = (usual, any) => fc.oneof({ weight: 3, arbitrary: usual }, any);
/** Most other shapes are refused a switch or a route, and would test little else. */
const SWITCHABLE = {
  services: mostly(oneOf(['web'], ['web', 'admin']), SHAPES.deployment.services),
  denies: mostly(oneOf(undefined, undefined, 'replicas'), SHAPES.deployment.denies),
};

/** For each app and by title: a strategy, its options as a user might give them, and about how many writes it makes. */
export const RELEASES = {
  deployment: {
    'a rolling update': ['rolling', givenLimits, 16],
    'a drained rolling update': ['rolling', joined(givenLimits, record({ drain: oneOf(drain) })), 60],
    'a gated rolling update': ['rolling', joined(givenLimits, gated), 30],
    'a gated and drained rolling update': ['rolling', joined(givenLimits, gated, record({ drain: oneOf(drain) })), 70],
    'a recreate': ['recreate', none, 18],
    'a canary at one weight': ['canary', weight(), 60],
    'a canary in steps': ['canary', steps, 60],
    'a blue/green release': ['blue-green', blueGreen, 40, SWITCHABLE],
    'a routed canary': ['canary', routed(fc.oneof(weight(fc.integer({ min: 0, max: 100 })), steps)), 60, SWITCHABLE],
    'a routed blue/green release': ['blue-green', routed(blueGreen), 50, SWITCHABLE],
  },
  statefulSet: {
    'a rolling update': ['rolling', someOf({ maxUnavailable: oneOf(1, 2, '50%') }), 24],
    'a gated rolling update': ['rolling', gated, 36],
    'a recreate': ['recreate', none, 22],
    'a canary': ['canary', canary, 32],
  },
  daemonSet: {
    'a rolling update': ['rolling', oneOf({}, { maxUnavailable: 2 }, { maxSurge: 1 }, { maxSurge: '50%' }), 24],
    'a gated rolling update': ['rolling', gated, 36],
    'a recreate': ['recreate', none, 22],
    'a canary': ['canary', canary, 32],
  },
  pair: {
    'a canary': ['canary', canary, 70],
    'a blue/green release': ['blue-green', blueGreen, 36],
  },
  application: {
    'a rolling update': ['rolling', none, 40],
    'a recreate': ['recreate', none, 40],
    'a canary': ['canary', canary, 70],
    'a blue/green release': ['blue-green', blueGreen, 70],
  },
};

function mishaps(writes) {
  // Without a bias to small numbers, mishaps reach a release's last writes as often as its first.
  const atWrite = fc.noBias(upTo(writes));
  const mishap = (what, fields = {}) => record({ what: oneOf(what), atWrite, ...fields });
  const [isApplied, afterMs] = [fc.boolean(), oneOf(0, 0, 300, 1000, 2500)];
  const followUp = oneOf('resume', 'resume', 'repeat', 'repeat', 'abort');
  const any = fc.oneof(
    { weight: 6, arbitrary: mishap('kill', { isApplied, afterMs, followUp }) },
    { weight: 2, arbitrary: mishap('outage', { isApplied, afterMs }) },
    mishap('interrupt', { afterMs }),
    // An autoscaler, if there is one, adds two replicas.
    mishap('scale'),
  );
  return fc.array(any, { maxLength: 6 });
}

const PLAIN = {
  ...{ tag: 'v2', replicas: 2, mishaps: [], atPauses: [], seed: SEED },
  ...{ services: ['web'], own: { maxSurge: '25%', maxUnavailable: '25%' } },
};
const PLAIN_SET = { own: { type: 'RollingUpdate', rollingUpdate: {} } };

/** A scenario without mishaps, of the plainest shape but for `fields`. */
export function plain(app, strategy, options = {}, fields = {}) {
  const drained = strategy === 'canary' || strategy === 'blue-green' ? { drain, ...options } : options;
  return { app, strategy, options: drained, ...PLAIN, ...(app.endsWith('Set') && PLAIN_SET), ...fields };
}

export function scenarios(app, [strategy, options, writes, shape]) {
  // A canary at a pause may also be given another weight.
  const atPause = fc.oneof(oneOf('promote', 'promote', 'abort'), ...(strategy === 'canary' ? [upTo(100)] : []));
  return record({
    app: oneOf(app),
    strategy: oneOf(strategy),
    options,
    tag: fc.oneof({ weight: 2, arbitrary: oneOf('v2') }, oneOf('missing', 'crash', 'dies', 'unready')),
    ...SHAPES[app],
    ...shape,
    mishaps: mishaps(writes),
    atPauses: fc.array(atPause, { maxLength: 2 }),
    lateWatch: oneOf(undefined, undefined, 'Pod', 'ReplicaSet', 'Deployment', 'EndpointSlice', 'Service'),
    seed: fc.nat(),
  });
}
