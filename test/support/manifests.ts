import { createHash } from 'node:crypto';

interface WebOptions {
  name?: string;
  replicas?: number;
  image?: string;
  labels?: Record<string, string>;
  /** Each is merged, one level deep, into that part of the Deployment. */
  metadata?: object;
  spec?: object;
  pod?: object;
  container?: object;
}

/** Text that JSON, YAML, a JSON pointer, a shell or Go's encoder would each escape or expand. */
export const AWKWARD = `Jo <jo@example.com> & "Zoë's" C:\\new $HOME ~/a~1b\n日本語 🚀`;

/** The same with a mark of the subject. Only a value that differs is written over, and that is where escaping matters. */
export const awkward = (subject: unknown) =>
  `${AWKWARD} ${createHash('sha256')
    .update(JSON.stringify([subject]))
    .digest('hex')
    .slice(0, 8)}`;

const annotations = { 'example.com/note': AWKWARD };
const AWKWARD_CONTAINER = {
  command: ['sh', '-c', 'test -n "$0" && exec web </dev/null 2>&1', AWKWARD],
  env: [{ name: 'GREETING', value: AWKWARD }],
};

// A busy machine must not make a healthy pod look unready.
export const readinessProbe = { httpGet: { path: '/healthz', port: 80 }, periodSeconds: 1, timeoutSeconds: 10 };

/** For a container that dies: on a busy machine, its probe could otherwise fail before its exit is noticed. */
export const PATIENT = { readinessProbe: { ...readinessProbe, failureThreshold: 60 } };

/** For a container that lives until `app.crash` ends it. */
export const MORTAL = { ...PATIENT, env: [{ name: 'DIE_AFTER', value: '3600' }] };

/** For a container that stops being ready, and goes on answering, once it has a file /tmp/sick. */
export const SICKENING = {
  readinessProbe: {
    exec: { command: ['sh', '-c', '[ ! -e /tmp/sick ] && wget -qO- 127.0.0.1/healthz'] },
    periodSeconds: 2,
    timeoutSeconds: 20,
  },
};

/** A web server with a readiness probe, no preStop hook, and awkward text wherever a user may write some. */
export function webDeployment(options: WebOptions = {}) {
  const { name = 'web', replicas = 2, image = 'lab/web:v1', labels = { app: name } } = options;
  const container = { name: 'app', image, readinessProbe, ...structuredClone(AWKWARD_CONTAINER), ...options.container };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, labels, annotations: { ...annotations }, ...options.metadata },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels, annotations: { ...annotations } },
        spec: { containers: [container], ...options.pod },
      },
      ...options.spec,
    },
  };
}

export function webService(name = 'web', selector: object | undefined = { app: name }, spec = {}) {
  return { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector, ports: [{ port: 80 }], ...spec } };
}

export const asList = (items: object[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
