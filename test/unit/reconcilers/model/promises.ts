import { isDeepStrictEqual } from 'node:util';
import { OLD_IMAGE, STUCK_IMAGE } from './app.js';
import { LAG_MS } from './cluster.js';
import { readyPodsOf } from './endpoint-slices.js';
import { backendsInForce } from './gateway.js';
import { hasLabels, imageOf, isActive, isReady, limitsIn, readySince } from './objects.js';

/** From a pod's state, through a watch and two controllers, to a deletion that was decided on that state. */
const BLIND_MS = 3 * LAG_MS;

const isOfApp = (pod) => pod.metadata.name !== 'stranger';

/** After every change, each Service must have as many ready pods as the strategy's limits promise. */
export function watchCapacity(api, driver, { strategy, options, own, replicas, services, tag }, broken) {
  if (services.length === 0 || strategy === 'recreate' || tag === 'dies-later') return;
  const readyIn = (name) => readyPodsOf(api, api.get('Service', name)).filter(isOfApp).length;
  const atFirst = readyIn(services[0]);
  api.listeners.push(() => {
    // Canary and blue/green lack no pod on the way forward, and may switch back within the Deployment's limits.
    const mayLack = strategy === 'rolling' || driver.hasTurnedBack;
    const least = Math.min(atFirst, replicas - (mayLack ? limitsIn({ ...own, ...options }, replicas).unavailable : 0));
    for (const name of services) {
      const ready = readyIn(name);
      if (ready < least) broken('capacity', `service/${name} has ${ready} ready pods, and needs ${least}`);
    }
  });
}

/** Whatever the limits allow and however the new pods fare, neither a pin nor a drain leaves a Service without pods. */
export function watchSelectors(api, { services }, broken) {
  const selectsAPod = (name) =>
    api
      .list('Pod')
      .some((pod) => isOfApp(pod) && isActive(pod) && hasLabels(pod, api.get('Service', name).spec.selector));
  api.listeners.push(() => {
    for (const name of services) if (!selectsAPod(name)) broken('selector', `service/${name} selects nothing`);
  });
}

/** On the way forward, a Service that publishes unready pods must select no new pod that starts, and none that stops. */
export function watchUnreadyPods(api, driver, { services, publishesUnready, autoscaled }, broken) {
  if (!publishesUnready || autoscaled) return;
  api.listeners.push(() => {
    const selectors = services.map((name) => api.get('Service', name).spec.selector);
    const exposed = api.list('Pod').find((pod) => !isReady(pod) && selectors.some((each) => hasLabels(pod, each)));
    if (exposed && !driver.hasTurnedBack) broken('unready', `${exposed.metadata.name} is published, and not ready`);
  });
}

/** A canary or a drained update that may lower the old side asks for no more pods than the surge allows. */
export function watchSurge(api, driver, { strategy, options, own, replicas }, broken) {
  const { surge } = limitsIn({ ...own, ...options }, replicas);
  const most = replicas + (strategy === 'canary' ? Math.max(1, surge) : surge);
  api.listeners.push(() => {
    const asked = api.list('ReplicaSet').reduce((sum, { spec }) => sum + spec.replicas, 0);
    if (driver.goal.kind === 'shift' && asked > most)
      broken('surge', `${asked} pods are asked for, and ${most} allowed`);
  });
}

/** No pod that works may be stopped while it is in an EndpointSlice, or within the drain time after. */
export function watchDrains(api, { services }, drain, broken) {
  const listedIn = (slice) =>
    services.includes(slice?.metadata.name) ? (slice.endpoints ?? []).map(({ targetRef }) => targetRef.uid) : [];
  const lastListed = new Map();
  api.listeners.push((before, after) => {
    if (before?.kind === 'EndpointSlice') for (const uid of listedIn(before)) lastListed.set(uid, api.now);
    if (before?.kind !== 'Pod' || !isReady(before) || !after?.metadata.deletionTimestamp) return;
    const { uid, name } = before.metadata;
    const left = api.list('EndpointSlice').flatMap(listedIn).includes(uid) ? api.now : lastListed.get(uid);
    // A pod that served only for a moment may have come and gone before the watch showed it.
    const slack = left - readySince(before) <= BLIND_MS ? BLIND_MS : 0;
    if (left === undefined || api.now - left >= drain - slack || isStuckRolloutsDoing(api, before)) return;
    broken('drain', `${name} was stopped ${api.now - left} ms after it was last in a Service`);
  });
}

/** What the gateway sends to a Service finds enough pods there, and the Service and its pods outlast that by the drain time. */
export function watchGateway(api, { replicas, tag, past }, drain, broken) {
  const lastUsed = new Map();
  let inUse = [];
  api.listeners.push((before, after) => {
    for (const uid of inUse) lastUsed.set(uid, api.now);
    inUse = [];
    for (const [name, share] of backendsInForce(api)) {
      const service = api.get('Service', name);
      if (!service) return broken('gateway', `it sends requests to service/${name}, which is not there`);
      const ready = readyPodsOf(api, service);
      inUse.push(...[service, ...ready].map(({ metadata }) => metadata.uid));
      const needed = name === 'web' || past === 'is stuck' ? 0 : Math.max(1, share * replicas - 1e-9);
      if (tag === 'good' && ready.length < needed)
        broken('gateway', `service/${name} gets ${share} of the requests, and has ${ready.length} ready pods`);
    }
    const isGone =
      before?.kind === 'Service' ? !after : before?.kind === 'Pod' && isReady(before) && !isActive(after ?? before);
    const idle = api.now - lastUsed.get(before?.metadata.uid);
    if (isGone && tag === 'good' && idle < drain && !(before.kind === 'Pod' && isStuckRolloutsDoing(api, before)))
      broken('gateway', `${before.metadata.name} went ${idle} ms after the gateway last used it`);
  });
}

/** An earlier rollout that gets its Deployment back goes on as it would have, without a drain. */
function isStuckRolloutsDoing(api, pod) {
  const { paused, template } = api.get('Deployment', 'web').spec;
  return !paused && imageOf(template) === STUCK_IMAGE && imageOf(pod) === OLD_IMAGE;
}

/** What the user had, apart from what a release is meant to change. */
export function usersObjects(api) {
  return ['Deployment', 'Service', 'HTTPRoute']
    .flatMap((kind) => api.list(kind))
    .map(({ metadata: { name, managedFields }, spec }) => ({
      name,
      managedFields,
      spec: { ...spec, template: undefined, replicas: undefined },
    }));
}

export function checkNoTrace(api, before, broken) {
  const after = usersObjects(api);
  if (!isDeepStrictEqual(after, before)) broken('trace', `${JSON.stringify(before)} became ${JSON.stringify(after)}`);
  const objects = [
    ...['Deployment', 'ReplicaSet', 'Service', 'HTTPRoute'].flatMap((kind) => api.list(kind)),
    ...api.list('Pod').filter((pod) => !pod.metadata.deletionTimestamp),
  ];
  for (const { kind, metadata } of objects) {
    const [mark] = /kube-rollout(?!\/last-release)[/\w]*|"record"/.exec(JSON.stringify(metadata)) ?? [];
    if (mark) broken('trace', `${kind} ${metadata.name} still has ${mark}`);
  }
}

/** The wanted version runs at the wanted size, and no other. A rollout that was stuck may be so again. */
export function checkVersion(api, outcome, { tag, past }, replicas, broken) {
  if (past === 'is stuck' && outcome !== 'succeeded') return;
  const { template } = api.get('Deployment', 'web').spec;
  const wanted = outcome === 'succeeded' ? `shop/web:${tag}` : OLD_IMAGE;
  const images = api.list('Pod').filter(isOfApp).filter(isActive).map(imageOf);
  if (imageOf(template) !== wanted || !isDeepStrictEqual(images, Array(replicas).fill(wanted)))
    broken('version', `it ${outcome} with the template ${imageOf(template)} and the pods ${images}`);
}

/** A promotion keeps every new pod, and so do the controllers once it has ended. */
export function watchTestedPods(api, driver, { tag }, broken) {
  api.listeners.push((before, after) => {
    const isStopped = before?.kind === 'Pod' && isReady(before) && after?.metadata.deletionTimestamp;
    if (isStopped && imageOf(before) === `shop/web:${tag}` && !driver.hasTurnedBack && driver.goal.kind === 'commit')
      broken('tested', `${before.metadata.name} was stopped by the promotion`);
  });
}
