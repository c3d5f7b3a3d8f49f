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

// A busy machine must not make a healthy pod look unready.
export const readinessProbe = { httpGet: { path: '/healthz', port: 80 }, periodSeconds: 1, timeoutSeconds: 10 };

/** For a container that dies: on a busy machine, its probe could otherwise fail before its exit is noticed. */
export const PATIENT = { readinessProbe: { ...readinessProbe, failureThreshold: 60 } };

/** For a container that stops being ready, and goes on answering, once it has a file /tmp/sick. */
export const SICKENING = {
  readinessProbe: {
    exec: { command: ['sh', '-c', '[ ! -e /tmp/sick ] && wget -qO- 127.0.0.1/healthz'] },
    periodSeconds: 2,
    timeoutSeconds: 20,
  },
};

/** A web server with a readiness probe and no preStop hook. */
export function webDeployment(options: WebOptions = {}) {
  const { name = 'web', replicas = 2, image = 'lab/web:v1', labels = { app: name } } = options;
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, labels, ...options.metadata },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { containers: [{ name: 'app', image, readinessProbe, ...options.container }], ...options.pod },
      },
      ...options.spec,
    },
  };
}

export function webService(name = 'web', selector: object | undefined = { app: name }, spec = {}) {
  return { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector, ports: [{ port: 80 }], ...spec } };
}

export const asList = (items: object[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
