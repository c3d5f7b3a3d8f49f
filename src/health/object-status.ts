import type { AnyObject, KubeEvent } from '../kube/kinds.js';
import { isDeleted, isKind } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';

/** Whether an object does what its manifest asks. */
export interface ObjectStatus {
  state: 'ready' | 'pending' | 'stalled';
  /** What it is waited for, or what has gone wrong. It holds no clock, since a new text counts as progress. */
  why: string;
  /** The object's own words. */
  detail?: string;
  /** Nothing shows that its controller has seen its last change, so the status may be about an earlier one. */
  mayBeStale?: boolean;
}

/** A condition, and the status that it must have. */
export interface AwaitedCondition {
  type: string;
  status: string;
}

interface Condition extends AwaitedCondition {
  reason?: string;
  message?: string;
  observedGeneration?: unknown;
}

const READY: ObjectStatus = { state: 'ready', why: '' };

/** `events` are the object's own, oldest first. */
export function statusOf(object: AnyObject, events: readonly KubeEvent[], awaited?: AwaitedCondition): ObjectStatus {
  const detail = events.at(-1)?.message;
  if (isDeleted(object)) return { state: 'stalled', why: 'it is being deleted' };
  if (awaited) return byConditions(object, awaited);
  if (isKind(object, 'Service')) {
    const isReady = object.spec.type !== 'LoadBalancer' || object.status?.loadBalancer?.ingress?.length;
    return isReady ? READY : { state: 'pending', why: 'waiting for its load balancer', detail };
  }
  if (isKind(object, 'PersistentVolumeClaim')) {
    const phase = object.status?.phase;
    if (phase === 'Lost') return { state: 'stalled', why: 'it has lost its volume', detail };
    // Such a claim is bound only for a pod, which is waited for by itself, and which a CronJob may start tomorrow.
    const isReady = phase === 'Bound' || events.at(-1)?.reason === 'WaitForFirstConsumer';
    return isReady ? READY : { state: 'pending', why: 'waiting for its volume', detail };
  }
  return byConditions(object);
}

/** The conventions of kstatus. Without a named condition, `Ready` counts only where the object has it. */
function byConditions(object: AnyObject, awaited?: AwaitedCondition): ObjectStatus {
  const listed = valueAt(object, ['status', 'conditions']);
  const conditions = (Array.isArray(listed) ? listed.filter(isMap) : []) as unknown as Condition[];
  const named = (type: string): Condition | undefined =>
    conditions.find((each) => String(each.type).toLowerCase() === type.toLowerCase());
  const { type, status } = awaited ?? { type: 'Ready', status: 'True' };
  const [stalled, reconciling, wanted] = [named('Stalled'), named('Reconciling'), named(type)];
  const seen = [valueAt(object, ['status']), stalled?.status === 'True' ? stalled : wanted]
    .map((each) => valueAt(each, ['observedGeneration']))
    .filter((generation) => typeof generation === 'number');
  const wordsOf = (condition: Condition | undefined): string | undefined =>
    [condition?.reason, condition?.message].filter(Boolean).join(': ') || undefined;
  const mayBeStale = seen.length === 0;
  if (seen.some((generation) => generation < (object.metadata.generation ?? 0)))
    return { state: 'pending', why: 'waiting for its controller to see the change' };
  if (stalled?.status === 'True')
    return { state: 'stalled', why: 'it has stalled', detail: wordsOf(stalled), mayBeStale };
  const why = `waiting for its condition ${type} to be ${status}`;
  if ((wanted || awaited) && String(wanted?.status).toLowerCase() !== status.toLowerCase())
    return { state: 'pending', why, detail: wordsOf(wanted) };
  if (reconciling?.status === 'True')
    return { state: 'pending', why: 'waiting for its controller to finish', detail: wordsOf(reconciling) };
  return { ...READY, mayBeStale };
}
