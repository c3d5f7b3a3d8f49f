import { LAG_MS, NAMESPACE } from '../cluster.js';
import { podsOf, readyPodsOf } from '../controllers/endpoint-slices.js';
import { backendsInForce } from '../controllers/gateway.js';
import { hasEnded, isActive, isReady, isStopping, nameOf, sum, tagOf } from '../objects.js';

// What must hold at every moment of a release. Each function follows a trial, and tells it of a breach.

export const DRAIN_MS = 2000;
/** From a pod's state, through a watch and two controllers, to a deletion that was decided on that state. */
const BLIND_MS = 3 * LAG_MS;

/** The longest that the product waits between two attempts at a request. */
const RETRY_MS = 1000;

const isOfApp = (pod) => nameOf(pod) !== 'stranger';
const serviceOf = ({ store }, name) => store.get('Service', NAMESPACE, name);
const isStopped = (before, after) => before?.kind === 'Pod' && isReady(before) && (!after || isStopping(after));
/** It was not ready before the release either. */
const isStuck = (pod) => tagOf(pod) === 'stuck' && isActive(pod);
const always = () => true;

/** Each Service has as many ready pods as `least` asks for, or as it had at first. */
export const capacity = (services, least) => (trial) => {
  const readyIn = (name) => readyPodsOf(trial.store, serviceOf(trial, name)).filter(isOfApp).length;
  for (const name of services) {
    const atFirst = readyIn(name);
    trial.watch(['Pod', 'Service'], () => {
      const [ready, needed] = [readyIn(name), Math.min(atFirst, least(trial))];
      if (ready < needed) trial.broken('capacity', `service/${name} has ${ready} ready pods, and needs ${needed}`);
    });
  }
};

/** Whatever the limits allow and however the new pods fare, neither a pin nor a drain leaves a Service without pods. */
export const selectors =
  (services, applies = always) =>
  (trial) =>
    trial.watch(['Pod', 'Service'], () => {
      for (const name of applies(trial) ? services : []) {
        const pods = podsOf(trial.store, serviceOf(trial, name));
        if (!pods.filter(isOfApp).some(isActive)) trial.broken('selector', `service/${name} selects nothing`);
      }
    });

/** Blue/green never has a Service send requests to both versions, unless a rollback finds the old pods gone. */
export const oneVersionServes =
  (services, applies = always) =>
  (trial) =>
    trial.watch(['Pod', 'Service'], () => {
      if (trial.record.hasTurnedBack && trial.record.hasBegunCommit) return;
      for (const name of applies(trial) ? services : []) {
        const tags = new Set(readyPodsOf(trial.store, serviceOf(trial, name)).map(tagOf));
        if (tags.size > 1) trial.broken('switch', `service/${name} has the versions ${[...tags]}`);
      }
    });

/** A recreate never has pods of two versions, be they starting or stopping. */
export const oneVersionRuns = (trial) =>
  trial.watch(['Pod'], () => {
    const pods = trial.store.list('Pod').filter((pod) => pod.metadata.labels?.app === 'web' && !hasEnded(pod));
    const tags = new Set(pods.map(tagOf));
    if (tags.size > 1) trial.broken('recreate', `the versions ${[...tags]} run at once`);
  });

/** On the way forward, a Service that publishes unready pods selects no new pod that starts, and none that stops. */
export const noUnreadyPods = (services, applies) => (trial) =>
  trial.watch(['Pod', 'Service'], () => {
    if (trial.record.hasTurnedBack || !applies(trial)) return;
    const exposed = services
      .flatMap((name) => podsOf(trial.store, serviceOf(trial, name)))
      .find((pod) => !isReady(pod) && !isStuck(pod));
    if (exposed) trial.broken('unready', `${nameOf(exposed)} is published, and not ready`);
  });

/** While traffic shifts, the ReplicaSets ask for no more pods than this. */
export const surge = (most, applies) => (trial) =>
  trial.watch(['ReplicaSet'], () => {
    const asked = sum(trial.store.list('ReplicaSet'), ({ spec }) => spec.replicas);
    if (trial.record.step === 'shift' && applies(trial) && asked > most)
      trial.broken('surge', `${asked} pods are asked for, and ${most} allowed`);
  });

/** No pod that works is stopped while it is a ready endpoint, or within the drain time after. */
export const drains =
  (services, applies = always) =>
  (trial) => {
    const { store } = trial;
    const listedIn = ({ metadata, endpoints }) =>
      services.includes(metadata.labels['kubernetes.io/service-name'])
        ? endpoints.flatMap(({ conditions, targetRef }) => (conditions.ready ? targetRef.uid : []))
        : [];
    const [lastListed, readySince] = [new Map(), new Map()];
    trial.watch(['EndpointSlice', 'Pod'], (before, after) => {
      const now = Date.now();
      if (before?.kind === 'EndpointSlice') for (const uid of listedIn(before)) lastListed.set(uid, now);
      if (before && after?.kind === 'Pod' && isReady(after) && !isReady(before))
        readySince.set(after.metadata.uid, now);
      if (!isStopped(before, after) || !applies(trial, before)) return;
      // A known limit: a write that is retried through an outage does not know of the pods that got ready meanwhile.
      const { from, to } = trial.outage;
      if (to > from && now < to + RETRY_MS + BLIND_MS && [...readySince.values()].some((since) => since > from)) return;
      const { uid, name } = before.metadata;
      const left = store.list('EndpointSlice').flatMap(listedIn).includes(uid) ? now : lastListed.get(uid);
      // A pod that served only for a moment may have come and gone before the watch showed it.
      const slack = left - readySince.get(uid) <= BLIND_MS ? BLIND_MS : 0;
      if (now - left < DRAIN_MS - slack)
        trial.broken('drain', `${name} was stopped ${now - left} ms after it was last in a Service`);
    });
  };

/** What the gateway sends to a Service finds enough pods there, and the Service and its pods outlast that by the drain time. */
export const gateway = (neededFor, mustDrain) => (trial) => {
  const { store } = trial;
  const lastUsed = new Map();
  let inUse = [];
  trial.watch(['HTTPRoute', 'Service', 'Pod'], (before, after) => {
    for (const uid of inUse) lastUsed.set(uid, Date.now());
    inUse = [];
    for (const [name, share] of backendsInForce(store.get('HTTPRoute', NAMESPACE, 'web'))) {
      const service = serviceOf(trial, name);
      if (!service) return trial.broken('gateway', `it sends requests to service/${name}, which is not there`);
      const ready = readyPodsOf(store, service);
      inUse.push(...[service, ...ready].map(({ metadata }) => metadata.uid));
      if (ready.length < neededFor(name, share))
        trial.broken('gateway', `service/${name} gets ${share} of the requests, and has ${ready.length} ready pods`);
    }
    const isGone = before?.kind === 'Service' ? !after : isStopped(before, after);
    const idle = Date.now() - lastUsed.get(before?.metadata.uid);
    if (isGone && idle < DRAIN_MS && mustDrain(trial, before))
      trial.broken('gateway', `${nameOf(before)} went ${idle} ms after the gateway last used it`);
  });
};

/** No ready pod for which `isKept` holds is stopped. */
export const keeps = (promise, isKept) => (trial) =>
  trial.watch(['Pod'], (before, after) => {
    if (isStopped(before, after) && isKept(trial, before)) trial.broken(promise, `${nameOf(before)} was stopped`);
  });

/** A promotion keeps every new pod, and so do the controllers once it has ended. */
export const testedPods = keeps(
  'tested',
  ({ record, scenario }, pod) => record.step === 'commit' && tagOf(pod) === scenario.tag,
);

/** An image that cannot be pulled costs no pod. */
export const oldPods = keeps('pull', ({ record, scenario }) => scenario.tag === 'missing' && !record.hasTurnedBack);

/** No object of this kind is deleted. */
export const neverDeleted = (kind) => (trial) =>
  trial.watch([kind], (before, after) => after || trial.broken('deleted', `${kind} ${nameOf(before)} is gone`));

/** Only `promote` takes a release past its pause. */
export function watchPauses(trial) {
  const { options } = trial.scenario;
  if (options.weight === undefined && options.switch !== false) return;
  trial.watch(['ConfigMap'], () => {
    const { plan, place } = trial.record.state ?? {};
    if (plan && !trial.wasPromoted && place > plan.findIndex(({ kind }) => kind === 'pause'))
      trial.broken('pause', `it is at step ${place + 1}, and nobody has promoted it`);
  });
}

/** The dry runs have found what a policy denies, so the release never tries that in earnest. */
export function watchPolicies(trial) {
  const { isDenied } = trial.app;
  if (!isDenied) return;
  trial.store.policies.add(({ before, after, manager, dryRun }) => {
    if (manager !== 'kube-rollout' || !before || !after || !isDenied(before, after)) return undefined;
    if (!dryRun) trial.broken('policy', `${nameOf(after)} got a write that is denied`);
    return 'a policy denies it';
  });
}

/** What a running pod reads is there. Under a canary or blue/green, the originals stay as they are until the commit. */
export const configuration = (keepsOriginals) => (trial) =>
  trial.watch(['Pod', 'ConfigMap', 'Secret'], (before, after) => {
    for (const pod of trial.store.list('Pod').filter(isReady)) {
      const missing = trial.cluster.kubelets.missingConfiguration(pod);
      if (missing) trial.broken('configuration', `${nameOf(pod)} runs, and ${missing}`);
    }
    const isRewritten = before?.data && after && ['settings', 'keys'].includes(nameOf(after));
    if (keepsOriginals && isRewritten && ![undefined, 'commit'].includes(trial.record.step))
      trial.broken('configuration', `${nameOf(after)} was written in the step ${trial.record.step}`);
  });
