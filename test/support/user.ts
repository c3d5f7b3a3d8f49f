import { withAwkwardMessage } from './command.js';
import { asList, webDeployment, webService } from './manifests.js';

/** Short waits, for tests that are not about waiting. The drain still has to cover kube-proxy on a busy machine. */
export const QUICK = '--settle 0 --drain 3s';
/** For tests without traffic. */
export const NO_WAITS = '--settle 0 --drain 0';

const APPS = ['deployments', 'replicasets', 'statefulsets', 'daemonsets', 'controllerrevisions'];
const GROUPS = {
  ...Object.fromEntries(APPS.map((kind) => [kind, '/apis/apps/v1'])),
  leases: '/apis/coordination.k8s.io/v1',
  jobs: '/apis/batch/v1',
  cronjobs: '/apis/batch/v1',
};
const KINDS = `${APPS},pods,services,configmaps,secrets,leases`;
const KUBERNETES_OWN =
  /^(deployment\.kubernetes\.io\/|deprecated\.daemonset\.|kubernetes\.io\/change-cause$|kube-rollout\/last-release$)/;

/**
 * The user's side of a test: their namespace, their kubectl, and the command. `cluster` is the real one or the model,
 * and also starts programs and keeps the time.
 */
export function userIn(namespace: string, expect, cluster) {
  const running = new Set<() => unknown>();
  const words = (line: string | string[]) => (Array.isArray(line) ? line : line.split(' ').filter(Boolean));
  const path = (kind: string) => {
    const plural = kind.endsWith('s') ? kind : `${kind}s`;
    return `${GROUPS[plural] ?? '/api/v1'}/namespaces/${namespace}/${plural}`;
  };
  /** As `kubectl get`: `pods`, `pods -l app=web`, `pod NAME`, `deployment/web` or `pods,services`. */
  const get = async (what: string, ...rest: string[]) => {
    const [kinds, name = rest[0] === '-l' ? undefined : rest[0]] = what.split('/');
    if (name) return cluster.api('GET', `${path(kinds)}/${name}`);
    const query = rest[0] === '-l' ? `?labelSelector=${encodeURIComponent(rest[1])}` : '';
    const lists = await Promise.all(kinds.split(',').map((kind) => cluster.api('GET', path(kind) + query)));
    return {
      items: lists.flatMap(({ kind, items }) => items.map((item) => ({ kind: kind.replace(/List$/, ''), ...item }))),
    };
  };
  const isLive = (pod) => !pod.metadata.deletionTimestamp;

  const app = {
    namespace,
    cluster,
    kubectl: (...args: string[]) => cluster.kubectl(['-n', namespace, ...args]),
    get,

    /** A test of the change cause that a release writes by itself turns this off. */
    addsMessages: true,

    /** Starts `rollout LINE -o json` in the namespace. */
    start(line: string | string[], env = {}, input?: string) {
      const args = app.addsMessages ? withAwkwardMessage(words(line)) : words(line);
      return cluster.start([...args, '-n', namespace, '-o', 'json'], env, input);
    },

    /** Runs it to its end, and expects this exit code. */
    async rollout(line: string | string[], code = 0, env = {}, input?: string) {
      const ended = await app.start(line, env, input).ended;
      expect(ended.code, `rollout ${words(line).join(' ')}\n${ended.stderr}`).toBe(code);
      return ended;
    },

    /** The same with `-f -` and these objects. */
    release: (line: string, items: object[], code = 0) => app.rollout(`${line} -f -`, code, {}, asList(items)),

    /** The same without `--namespace`, as manifests that name their own namespaces need. */
    async releaseAnywhere(line: string, items: object[], code = 0) {
      const args = [...withAwkwardMessage(words(line)), '-f', '-', '-o', 'json'];
      const ended = await cluster.start(args, {}, asList(items)).ended;
      expect(ended.code, ended.stderr).toBe(code);
      return ended;
    },

    /** `kubectl VERB -f -` with these objects. */
    send: (verb: string, ...items: object[]) =>
      cluster.kubectl(['-n', namespace, ...words(verb), '-f', '-'], asList(items)),

    post: (path: string, body: object) => cluster.api('POST', path, body),

    apply: (...items: object[]) => app.send('apply --validate=false', ...items),

    /** What `kubectl rollout status` waits for. */
    rolledOut: (name = 'web') =>
      app
        .eventually(async () => {
          const { metadata, spec, status } = await get(`deployment/${name}`);
          const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
          return (
            status.observedGeneration === metadata.generation && counts.every((count = 0) => count === spec.replicas)
          );
        })
        .toBe(true),

    /** Applies a Deployment, a Service of the same name and any other objects, and waits for the pods. */
    async deploy(options: Parameters<typeof webDeployment>[0] = {}, ...others: object[]) {
      await app.apply(...others, webDeployment(options), webService(options.name, options.labels));
      await app.rolledOut(options.name);
    },

    /** The pods that are not stopping, by name. */
    async pods(selector = 'app=web') {
      const { items } = await get('pods', '-l', selector);
      return items.filter(isLive).map((pod) => ({
        name: pod.metadata.name,
        image: pod.spec.containers[0].image,
        ready: pod.status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false,
      }));
    },

    /** The ready pods, counted by their image's tag: `{ v1: 8, v2: 2 }`. */
    async versions(selector = 'app=web') {
      const counts = {};
      for (const { image, ready } of await app.pods(selector)) {
        const tag = `${image.split(':').at(-1)}${ready ? '' : ' (not ready)'}`;
        counts[tag] = (counts[tag] ?? 0) + 1;
      }
      return counts;
    },

    /** Every state, in order, that the objects of a kind go through while the work is done. */
    async statesDuring(kind: string, work: () => Promise<unknown>) {
      const { items, metadata } = await cluster.api('GET', path(kind));
      const objects = new Map(items.map((item) => [item.metadata.uid, item]));
      const states = [items];
      let seen = Number(metadata.resourceVersion);
      const stop = cluster.watch(`${path(kind)}?watch=true&resourceVersion=${seen}`, ({ type, object }) => {
        if (type === 'DELETED') objects.delete(object.metadata.uid);
        else objects.set(object.metadata.uid, object);
        states.push([...objects.values()]);
        seen = Number(object.metadata.resourceVersion);
      });
      running.add(stop);
      await work();
      // The last change may still be on its way.
      const versions = (await get(kind)).items.map(({ metadata }) => Number(metadata.resourceVersion));
      await app.eventually(() => seen).toBeGreaterThanOrEqual(Math.max(...versions));
      stop();
      return states;
    },

    /** Requests to the Service `web`, unless the options name another or a `host` of the gateway. */
    async traffic(options = {}) {
      const traffic = await cluster.startTraffic({ namespace, service: 'web', rate: 30, ...options });
      running.add(() => traffic.stop());
      return traffic;
    },

    /** Stops the traffic, and expects that every request was answered. */
    async expectNoLoss(traffic) {
      const report = await traffic.stop();
      expect(report.errors).toEqual({});
      expect(report.sent).toBeGreaterThan(0);
      return report;
    },

    /** A version's share of at least this many requests, however long a busy machine takes to send them. */
    async shareOf(version: string, requests: number, start = () => app.traffic({ rate: 200 })) {
      let [answered, sent] = [0, 0];
      while (sent < requests) {
        const traffic = await start();
        await app.sleep(4000);
        const report = await app.expectNoLoss(traffic);
        answered += report.versions[version]?.count ?? 0;
        sent += report.sent;
      }
      return answered / sent;
    },

    /**
     * All that a release must leave as it found it: everything but images, revisions and the last release's
     * annotation. Anything of ours, anywhere, shows in `marks`.
     */
    async footprint() {
      const all = (await get(KINDS)).items.filter(isLive);
      const withoutImages = (spec) =>
        JSON.parse(JSON.stringify(spec, (key, value) => (key === 'image' ? undefined : value)));
      const kept = all.filter(({ kind }) => !['Pod', 'ReplicaSet', 'ControllerRevision'].includes(kind));
      const mentionsUs = ({ metadata }) =>
        JSON.stringify(metadata).replaceAll('kube-rollout/last-release', '').includes('kube-rollout');
      const isUnowned = ({ kind, metadata }) =>
        (kind === 'Pod' || kind === 'ReplicaSet') &&
        !['ReplicaSet', 'Deployment', 'StatefulSet', 'DaemonSet'].includes(metadata.ownerReferences?.[0]?.kind);
      return {
        marks: all
          .filter((object) => mentionsUs(object) || isUnowned(object))
          .map(({ kind, metadata }) => `${kind}/${metadata.name}`),
        objects: Object.fromEntries(
          kept
            .filter(({ metadata }) => metadata.name !== 'kube-root-ca.crt')
            .map(({ kind, metadata, spec = {}, data, binaryData, immutable }) => [
              `${kind}/${metadata.name}`,
              {
                uid: metadata.uid,
                labels: metadata.labels,
                annotations: Object.entries(metadata.annotations ?? {}).filter(([key]) => !KUBERNETES_OWN.test(key)),
                owners: metadata.managedFields.filter(({ subresource }) => subresource !== 'status'),
                spec: withoutImages(spec),
                contents: { data, binaryData, immutable },
              },
            ]),
        ),
      };
    },

    /** What the command wrote to the namespace, by the API server's audit log. Dry runs are no writes. */
    async writes() {
      return (await app.requests()).filter(
        ({ verb, requestURI }) => !['get', 'list', 'watch'].includes(verb) && !requestURI.includes('dryRun'),
      );
    },

    /** All that the command asked for in the namespace, as entries of the audit log. */
    requests: () => cluster.requests(namespace),

    /**
     * Has the API server deny the writes of users for which one of these CEL expressions is true. Each key is the
     * message of its denial. Kubernetes' own controllers are exempt. Resolves to a function that ends the policy.
     */
    async deny(rules: Record<string, string>) {
      const lift = await cluster.deny(namespace, rules);
      running.add(lift);
      return () => running.delete(lift) && lift();
    },

    /** Makes a pod's container exit now, with code 4 and a line in its log. The container must be `MORTAL`. */
    crash: (pod: string) => cluster.crash(namespace, pod),

    sleep: (ms: number) => cluster.sleep(ms),

    eventually: (read: () => unknown) => cluster.eventually(expect, read),

    stopAll: () => Promise.allSettled([...running].map((stop) => stop())),
  };
  return app;
}
