import fc from 'fast-check';

const one = fc.constantFrom;
const fixed = fc.constant;
/** The required fields, and any of the others. */
const fields = (required, optional = {}) =>
  fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required), noNullPrototype: true });
const mapOf = (keys, value, minKeys = 1) => fc.dictionary(one(...keys), value, { minKeys, noNullPrototype: true });
/** Some of these items, in any order. */
const listOf = (...items) => fc.tuple(...items).chain((all) => fc.shuffledSubarray(all, { minLength: 1 }));
const named = (name, choices) => choices.map((rest) => ({ name, ...rest }));

const text = one('plain', 'a && b <jo@example.com>', `"q" 'q' \\ $HOME ~/x`, 'two\nlines\n', 'größe 語', '', '007');
const labels = mapOf(['tier', 'example.com/a.b', 'team'], one('a', 'b', ''));
const annotations = mapOf(['note', 'example.com/a_b', 'other'], text);

const variable = (name) =>
  named(name, fc.oneof(fields({ value: text }), fixed({ valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } })));
const probe = fc.oneof(
  fields(
    { httpGet: fields({ port: one(80, 'http') }, { path: one('/', '/a?b=1&c=2') }) },
    { periodSeconds: one(1, 5) },
  ),
  fields({ exec: fields({ command: fc.array(text, { minLength: 1, maxLength: 2 }) }) }),
  fixed({ tcpSocket: { port: 80 } }),
);
const container = (name) =>
  fields(
    { name: fixed(name), image: one('lab/web:v1', 'lab/web:v2'), env: listOf(...['A', 'B', 'C'].map(variable)) },
    {
      args: fc.array(text, { maxLength: 2 }),
      imagePullPolicy: one('Always', 'IfNotPresent'),
      ports: listOf(fields({ containerPort: fixed(80) }, { name: fixed('http') }), fixed({ containerPort: 81 })),
      resources: fields(
        {},
        { requests: mapOf(['cpu', 'memory'], one('0.5', '100m')), limits: mapOf(['cpu'], one(1, '2')) },
      ),
      readinessProbe: probe,
      securityContext: fields({}, { runAsUser: one(1, 2), capabilities: fields({ drop: listOf(one('ALL', 'KILL')) }) }),
      volumeMounts: listOf(
        ...['/a', '/b'].map((path) =>
          fields({ name: fixed('data'), mountPath: fixed(path) }, { readOnly: fc.boolean() }),
        ),
      ),
    },
  );
const volume = (name) =>
  named(
    name,
    one(
      {},
      { emptyDir: {} },
      { emptyDir: { medium: 'Memory' } },
      { configMap: { name: 'a' } },
      { secret: { secretName: 'a' } },
    ),
  );
const podSpec = (required = {}) =>
  fields(
    {
      containers: fc.oneof(fc.tuple(container('app')), fc.tuple(container('proxy'), container('app'))),
      volumes: fc.oneof(fc.tuple(volume('data')), fc.tuple(volume('more'), volume('data'))),
      ...required,
    },
    {
      serviceAccountName: one('one', 'two'),
      nodeSelector: labels,
      tolerations: listOf(fixed({ key: 'a', operator: 'Exists' }), fixed({ key: 'b', value: 'b' })),
      imagePullSecrets: listOf(fixed({ name: 'a' }), fixed({ name: 'b' })),
      hostAliases: listOf(fields({ ip: fixed('192.0.2.1'), hostnames: listOf(fixed('a'), fixed('b')) })),
      terminationGracePeriodSeconds: one(5, 30),
    },
  );
const selector = fixed({ matchLabels: { app: 'web' } });
const template = fields({ metadata: fields({ labels: fixed({ app: 'web' }) }, { annotations }), spec: podSpec() });
const port = (name, number) => fields({ name: fixed(name), port: fixed(number) }, { targetPort: one(8080, 'http') });
const rule = fields({
  apiGroups: fixed(['']),
  resources: listOf(fixed('pods'), fixed('services')),
  verbs: fixed(['get']),
});
const anything = fc.letrec((tie) => ({
  map: mapOf(['a', 'b/c', 'labels', 'data'], tie('value'), 0),
  value: fc.oneof({ maxDepth: 2 }, text, fc.nat(2), fc.array(fc.nat(2), { maxLength: 2 }), tie('map')),
})).map;

/** By `apiVersion kind`: all of a manifest but its metadata. */
const bodies = (group) => ({
  'apps/v1 Deployment': fields({
    spec: fields(
      { replicas: fixed(0), selector, template },
      {
        minReadySeconds: one(1, 2),
        strategy: one(
          { type: 'Recreate' },
          { type: 'RollingUpdate' },
          { type: 'RollingUpdate', rollingUpdate: { maxSurge: 2 } },
          { rollingUpdate: { maxUnavailable: 0 } },
        ),
      },
    ),
  }),
  'apps/v1 StatefulSet': fields({
    spec: fields({ replicas: fixed(0), selector, template }, { minReadySeconds: one(1, 2) }),
  }),
  'batch/v1 CronJob': fields({
    spec: fields(
      {
        schedule: one('0 0 1 1 *', '0 0 2 1 *'),
        suspend: fixed(true),
        jobTemplate: fields({
          spec: fields({ template: fields({ spec: podSpec({ restartPolicy: fixed('Never') }) }) }),
        }),
      },
      { concurrencyPolicy: one('Forbid', 'Allow') },
    ),
  }),
  'v1 Service': fields({
    spec: fields(
      { ports: listOf(port('a', 80), port('b', 81), port('c', 82)) },
      { type: one('ClusterIP', 'NodePort'), selector: labels, sessionAffinity: one('None', 'ClientIP') },
    ),
  }),
  'v1 ConfigMap': fields(
    { data: mapOf(['a', 'b.c', 'labels'], text) },
    { binaryData: mapOf(['x', 'y'], one('AA==', '/w==')) },
  ),
  'v1 Secret': fields({ data: mapOf(['a', 'b.c', 'd'], one('AA==', 'YQ==')) }),
  'v1 ServiceAccount': fields(
    {},
    {
      automountServiceAccountToken: fc.boolean(),
      secrets: listOf(fixed({ name: 'a' }), fixed({ name: 'b' })),
      imagePullSecrets: listOf(fixed({ name: 'a' }), fixed({ name: 'b' })),
    },
  ),
  'rbac.authorization.k8s.io/v1 Role': fields({}, { rules: fc.array(rule, { maxLength: 2 }) }),
  'policy/v1 PodDisruptionBudget': fields({
    spec: fc.oneof(
      fields({ selector: fields({ matchLabels: labels }), minAvailable: one(1, '50%') }),
      fields({ selector: fields({ matchLabels: labels }), maxUnavailable: one(1, '50%') }),
    ),
  }),
  [`${group}/v1 Widget`]: fields({
    spec: fields(
      { parts: listOf(...['a', 'b'].map((name) => fields({ name: fixed(name) }, { size: one(1, 2), note: text }))) },
      { mode: one('fast', 'slow'), free: anything },
    ),
  }),
});

/** A custom kind with a keyed list, defaults, and a field of any shape. */
export function widgetDefinition(group) {
  const object = (properties, more = {}) => ({ type: 'object', properties, ...more });
  const part = { name: { type: 'string' }, size: { type: 'integer', default: 1 }, note: { type: 'string' } };
  const spec = object({
    parts: {
      ...{ type: 'array', 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] },
      items: object(part, { required: ['name'] }),
    },
    mode: { type: 'string', default: 'slow' },
    free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  });
  return {
    ...{ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
    metadata: { name: `widgets.${group}` },
    spec: {
      ...{ group, scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' } },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: object({ spec }) } }],
    },
  };
}

/** For each kind, `count` pairs of an earlier and a later manifest. Half are to be edited by someone else in between. */
export function manifestPairs(group, seed, count) {
  return Object.entries(bodies(group)).flatMap(([type, body]) => {
    const [apiVersion, kind] = type.split(' ');
    const manifest = fc.tuple(fields({ labels }, { annotations }), body);
    return fc.sample(fc.tuple(manifest, manifest), { seed, numRuns: count, unbiased: true }).map((pair, index) => {
      const name = `${kind.toLowerCase()}-${index}`;
      const [first, second] = pair.map(([metadata, rest]) => ({
        apiVersion,
        kind,
        metadata: { name, ...metadata },
        ...rest,
      }));
      return { first, second, isEdited: index % 2 === 0 };
    });
  });
}
