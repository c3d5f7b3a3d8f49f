import jsonPatch from 'fast-json-patch';
import { RESOURCES } from '../api/resources.js';
import { controllerOf, copyOf, isActive, isReady, nameOf, tagOf } from '../objects.js';

// What must hold when the last command has exited, and again when the controllers have come to rest.

const KUBERNETES_OWN = [
  'Pod',
  'ReplicaSet',
  'ControllerRevision',
  'EndpointSlice',
  'PersistentVolumeClaim',
  'Node',
  'Event',
];
const MAY_CHANGE = /^(deployment\.kubernetes\.io\/|kubernetes\.io\/change-cause$|kube-rollout\/last-release$)/;
const EXIT_CODES = { succeeded: 0, unchanged: 0, aborted: 0, failed: 1, refused: 2 };

const titleOf = ({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`;
const allIn = (store) => RESOURCES.flatMap(({ kind }) => store.list(kind));
/** Copies of configuration stay for as long as a revision reads them. */
const isCopy = ({ metadata }) => /-rollout-\w{10}$/.test(metadata.name);

export function checkEnding(trial, { code, json: { outcome, reason, message, restored } }) {
  const { record, scenario, wasAborted } = trial;
  const wentBack = record.state?.failure ? 'failed' : 'aborted';
  const isRefused = outcome === 'refused' && !record.specs && reason !== 'Interrupted';
  trial.outcome = record.hasSucceeded ? 'succeeded' : isRefused ? 'refused' : wentBack;

  const byVersion = { v2: ['succeeded'], dies: ['succeeded', 'failed'] }[scenario.tag] ?? ['failed'];
  const possible = [...byVersion, wasAborted && 'aborted', trial.app.refusals?.includes(reason) && 'refused'];
  if (!possible.includes(trial.outcome) || record.isUnderWay)
    trial.broken('ending', `${trial.outcome} (${reason}): ${message}`);

  const wasInterrupted = code === 130 && wasAborted && trial.outcome !== 'succeeded';
  const isTrue = outcome === 'unchanged' || (outcome === 'succeeded') === record.hasSucceeded;
  const isRestored = restored || !['failed', 'aborted'].includes(outcome) || !record.specs;
  if (!isTrue || !isRestored || (code !== EXIT_CODES[outcome] && !wasInterrupted))
    trial.broken('exit', `it ${trial.outcome}, and exited ${code} with ${outcome}: ${message}`);
  // A command that found the release ended has not looked at the pods, and a killed one's Secret is still to be collected.
  if (outcome === 'unchanged') return;
  checkNoTrace(trial);
  checkVersion(trial, { isAtRest: false });
}

/** A release pauses only with its new pods at work, and leaves its record to the next command. */
export function checkPause(trial, { code, json }) {
  const { store, record, scenario } = trial;
  const pods = store.list('Pod').filter((pod) => isActive(pod) && controllerOf(pod) && tagOf(pod) === scenario.tag);
  const isIdle = record.state.place === 0;
  const works = isIdle || scenario.tag === 'dies' || pods.some(isReady);
  if (code !== 0 || !record.isUnderWay || record.state.phase !== 'paused' || !works)
    trial.broken('exit', `it exited ${code} in the phase ${record.state.phase}: ${json.message}`);
}

/** The user's objects, apart from what `checkVersion` looks at. */
export function footprintOf(store) {
  const kept = allIn(store).filter((object) => !KUBERNETES_OWN.includes(object.kind) && !isCopy(object));
  const entries = kept.map(({ status, ...object }) => {
    const { resourceVersion, generation, annotations = {}, ...metadata } = object.metadata;
    const lasting = Object.fromEntries(Object.entries(annotations).filter(([key]) => !MAY_CHANGE.test(key)));
    const text = JSON.stringify({ ...object, metadata: { ...metadata, annotations: lasting } }, (key, value) =>
      key === 'image' || key === 'replicas' ? undefined : value,
    );
    return [titleOf(object), JSON.parse(text)];
  });
  return Object.fromEntries(entries);
}

export function checkNoTrace(trial) {
  const { store, app, outcome } = trial;
  const [expected, found] = [copyOf(trial.footprint), footprintOf(store)];
  // Only the next run that needs the lock of a killed one takes it away.
  const wasKilled = trial.befallen.some(({ what }) => what === 'kill');
  const isDeadLock = (title) => wasKilled && /^(configmap\/rollout-lock-|lease\/)/.test(title);
  if (outcome === 'succeeded') app.allowForSuccess?.(expected, found);
  const changes = jsonPatch
    .compare(expected, found)
    .filter(({ path }) => !isDeadLock(path.slice(1).replace('~1', '/')));
  if (changes.length > 0) trial.broken('trace', JSON.stringify(changes));
  for (const object of allIn(store)) {
    if (isCopy(object) || isDeadLock(titleOf(object)) || (object.kind === 'Pod' && !isActive(object))) continue;
    if (object.kind === 'EndpointSlice' || !isOwnedOrAlone(store, object)) continue;
    const { managedFields, ...metadata } = object.metadata;
    const [mark] = /kube-rollout\/(?!last-release)[\w-]*/.exec(JSON.stringify(metadata)) ?? [];
    if (mark) trial.broken('trace', `${titleOf(object)} still has ${mark}`);
  }
}

/** What has lost its owners is the garbage collector's. */
function isOwnedOrAlone(store, { metadata: { ownerReferences } }) {
  return !ownerReferences || ownerReferences.some(({ uid }) => store.exists(uid));
}

/** Each workload has the wanted version in its template, and in as many pods as it should have. */
export function checkVersion(trial, { isAtRest }) {
  const { store, app, outcome, scenario } = trial;
  // Pods that an autoscaler has just asked for may still be missing.
  if (!isAtRest && trial.befallen.some(({ what }) => what === 'scale')) return;
  for (const { kind, name, tag, pods: wanted } of app.workloadsAfter(outcome === 'succeeded')) {
    const workload = store.list(kind).find((each) => nameOf(each) === name);
    const owners = [workload, ...store.ownedBy(workload, 'ReplicaSet')].map(({ metadata }) => metadata.uid);
    const pods = store.list('Pod').filter((pod) => isActive(pod) && owners.includes(controllerOf(pod)?.uid));
    const isDown = (pod) => !isReady(pod) && !(scenario.tag === 'dies' && tagOf(pod) === 'dies');
    const found = pods.map((pod) => tagOf(pod) + (isDown(pod) ? ' (not ready)' : '')).sort();
    const template = tagOf(workload.spec.template);
    if (template !== tag || `${found}` !== `${wanted.toSorted()}`)
      trial.broken(
        'version',
        `it ${outcome}, and ${titleOf(workload)} has the template ${template} and the pods ${found}`,
      );
  }
  const stray = store.list('Pod').find((pod) => isAtRest && !controllerOf(pod) && nameOf(pod) !== 'stranger');
  if (stray) trial.broken('trace', `${titleOf(stray)} has no controller`);
}
