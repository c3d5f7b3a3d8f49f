/** What `--wait` and `--app` add to plain objects: which are waited for, and when and how Jobs run. */
import { isDeepStrictEqual } from 'node:util';
import { isAppMark } from '../apply/helm.js';
import { lastAppliedOf, withoutServerFields } from '../apply/last-applied.js';
import { isCustom, typeOf } from '../apply/order.js';
import { statusOf } from '../health/object-status.js';
import type { Client } from '../kube/client.js';
import type { AnyObject, Draft } from '../kube/kinds.js';
import { LAST_APPLIED, WAIT_FOR_ANNOTATION } from '../kube/marks.js';
import { isKind, isWorkload, nameOf, titleOf } from '../kube/objects.js';
import { isHook, timingOf, weightOf } from '../manifests/hooks.js';
import { valueAt } from '../manifests/manifest.js';
import { WAVES } from '../model/reconciler.js';
import {
  check,
  type DesiredInput,
  type DesiredObject,
  editsOf,
  type Findings,
  isForWorkload,
} from './desired-object.js';

const CONDITION = /^([a-z][\w./-]*)(?:=(true|false|unknown))?$/i;
/** Leaves room for thousands of Jobs before the workloads' wave. */
const NEXT_JOB = 1 / 2 ** 16;

/** Returns the objects that this release writes or waits for. */
export async function arrangeWaits(
  client: Client,
  all: DesiredObject[],
  { located, history, app }: DesiredInput,
  { faults, notes }: Findings,
): Promise<DesiredObject[]> {
  for (const desired of all) faults.push(...setWait(desired));
  // Helm creates a Job again once it is gone, and charts count on that.
  const recorded = history?.base && !app?.chart ? history.listed : [];
  const isFirstInstall = !history?.base && all.filter(isForWorkload).every(({ live }) => !live);
  const jobs = all
    .filter(({ wanted }) => isKind(wanted, 'Job'))
    .sort((a, b) => weightOf(a.source) - weightOf(b.source) || nameOf(a.wanted).localeCompare(nameOf(b.wanted), 'en'));
  const skipped = new Set<DesiredObject>();
  for (const [rank, job] of jobs.entries()) {
    const timing = timingOf(job.source, isFirstInstall);
    const isOfEarlierRevision =
      Object.keys(job.images).length === 0 && located.some((each) => each.hasRun && each.manifest === job.manifest);
    const whyNot =
      timing === 'never'
        ? 'it is a hook for another occasion, and does not run'
        : hasRunAndGone(job, recorded) && 'it has run in an earlier release, and runs again only once it is changed';
    if (whyNot && !isOfEarlierRevision) notes.push({ workload: titleOf(job.wanted), text: whyNot });
    if (whyNot || isOfEarlierRevision) skipped.add(job);
    else await replaceIfDue(client, job);
    job.isLate = timing === 'commit';
    if (timing === 'before')
      Object.assign(job, {
        wave: WAVES.firstJob + rank * NEXT_JOB,
        wait: job.wait && { ...job.wait, isBlocking: true },
      });
  }
  return all.filter((desired) => !skipped.has(desired));
}

/** Returns the manifest's faults. */
function setWait(desired: DesiredObject): string[] {
  const { wanted, manifest } = desired;
  const implied = typeOf(wanted) === 'apiregistration.k8s.io/APIService' ? 'Available' : undefined;
  const text = wanted.metadata.annotations?.[WAIT_FOR_ANNOTATION]?.trim() ?? implied;
  const [, type, status = 'True'] = CONDITION.exec(text ?? '') ?? [];
  if (text !== undefined && (!type || isWorkload(wanted))) {
    const cause = type
      ? 'is not for workloads, whose pods are always waited for'
      : 'must be none, or a condition such as Available or Degraded=False';
    return [
      `${manifest?.place(['metadata', 'annotations', WAIT_FOR_ANNOTATION])}: ${titleOf(wanted)}: ${WAIT_FOR_ANNOTATION} ${cause}`,
    ];
  }
  if (type) desired.wait = type.toLowerCase() === 'none' ? undefined : { condition: { type, status } };
  else if (hasReadiness(wanted)) desired.wait = {};
  return [];
}

function hasReadiness(object: Draft): boolean {
  if (isKind(object, 'Service')) return valueAt(object, ['spec', 'type']) === 'LoadBalancer';
  return isKind(object, 'Job') || isKind(object, 'PersistentVolumeClaim') || isCustom(object);
}

function hasRunAndGone({ live, wanted, source = wanted }: DesiredObject, recorded: Draft[]): boolean {
  return !live && !isHook(source) && recorded.some((each) => isDeepStrictEqual(each, withoutServerFields(source)));
}

/** A Job cannot be changed, and runs only once. A hook runs with every release. */
async function replaceIfDue(client: Client, job: DesiredObject): Promise<void> {
  const { live, wanted, asNew = wanted } = job;
  if (!live) return;
  // It may have been given copies of the configuration that its manifest names.
  const [was, now] = job.isOfChart ? [job.previous, job.source] : [live, asNew].map(lastAppliedOf);
  if (isDeepStrictEqual(was, now)) Object.assign(wanted, { spec: valueAt(live, ['spec']) });
  const isChanged = (await check(client, { ...job })).length > 0;
  if (!isChanged && !isHook(asNew)) return;
  const isRerun = !isChanged && isSettled(live, undefined);
  Object.assign(job, { live: undefined, wanted: asNew, stored: asNew, replaces: live.metadata.uid, isRerun });
}

/** A Job that the release creates and sees to its end, so a copy of configuration lasts long enough for it. */
export function isAwaitedRun({ live, wanted, wait }: DesiredObject): boolean {
  return !live && wait !== undefined && isKind(wanted, 'Job') && !valueAt(wanted, ['spec', 'suspend']);
}

/** Naming an app that is running must not depend on the health of what it has. */
export function isOnlyAdopted(desired: DesiredObject): boolean {
  const isMark = (key: string | undefined): boolean => key === LAST_APPLIED || isAppMark(key);
  return desired.live !== undefined && editsOf(desired).every(({ path }) => isMark(path.at(-1)));
}

/** Without its events, a claim that waits for its first pod cannot be told from one that is stuck, so it passes. */
export function isSettled(live: AnyObject, wait: DesiredObject['wait']): boolean {
  if (isKind(live, 'Job') && !wait?.condition)
    return Boolean(live.status?.completionTime ?? valueAt(live, ['spec', 'suspend']));
  return isKind(live, 'PersistentVolumeClaim') || statusOf(live, [], wait?.condition).state === 'ready';
}
