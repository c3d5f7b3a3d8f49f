import stringify from 'safe-stable-stringify';
import { LAST_APPLIED } from '../kube/marks.js';
import { type AnyObject, annotate, type Draft, isKind, isWorkload } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { Ownership } from './ownership.js';

/** All of an object's annotations hold 256 KiB. */
const LONGEST_LAST_APPLIED = 200_000;
/** Maps that many write to, so that only single keys are ever removed. */
const SHARED_MAPS = ['metadata', 'labels', 'annotations'];
/** Helm adds these to what it installs, and needs them for the next upgrade. */
const HELMS_OWN = /^meta\.helm\.sh\/|^app\.kubernetes\.io\/managed-by$/;
/** What `kubectl get -o yaml` leaves in a manifest, and no one means to apply. */
const SERVER_METADATA = ['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields', 'selfLink'];
const SERVER_ANNOTATIONS =
  /^(kube-rollout\/|deployment\.kubernetes\.io\/|deprecated\.daemonset\.)|\/last-applied-configuration$/;

/** The object as `kubectl apply` would create it. */
export function asApplied(manifest: Draft): Draft {
  const draft = structuredClone(manifest);
  Reflect.deleteProperty(draft, 'status');
  for (const key of SERVER_METADATA) Reflect.deleteProperty(draft.metadata, key);
  for (const key of Object.keys(draft.metadata.annotations ?? {}))
    if (SERVER_ANNOTATIONS.test(key)) annotate(draft, { [key]: undefined });
  if (isKind(draft, 'Secret') && draft.stringData) {
    const encoded = Object.entries(draft.stringData).map(([key, text]) => [
      key,
      Buffer.from(text ?? '').toString('base64'),
    ]);
    draft.data = { ...draft.data, ...Object.fromEntries(encoded) };
    delete draft.stringData;
  }
  annotate(draft, { [LAST_APPLIED]: describeApplied(draft) });
  return draft;
}

/** The next apply only needs to know which fields were set, so a large object does without its long texts. */
function describeApplied(draft: Draft): string | undefined {
  const whole = stringify({ ...draft, metadata: { annotations: {}, ...draft.metadata } }) ?? '';
  if (Buffer.byteLength(whole) <= LONGEST_LAST_APPLIED) return `${whole}\n`;
  const outline = stringify(draft, (_, value) => (typeof value === 'string' && value.length > 253 ? '' : value)) ?? '';
  return Buffer.byteLength(outline) <= LONGEST_LAST_APPLIED ? `${outline}\n` : undefined;
}

/** The live object with the manifest's fields, and without those that the previous manifest had and this one drops. */
export function merge(live: AnyObject, applied: Draft): AnyObject {
  const merged = mergeValue(structuredClone(live), applied, Ownership.of(live, applied), 'metadata') as AnyObject;
  if (!applied.metadata.annotations?.[LAST_APPLIED]) annotate(merged, { [LAST_APPLIED]: undefined });
  if (!isWorkload(merged)) return merged;
  // kubectl would fall back to one replica, which no one means by handing the count to an autoscaler.
  if (merged.kind !== 'DaemonSet') merged.spec.replicas ??= valueAt(live, ['spec', 'replicas']) as number;
  // These are a default, which no manifest owns and the other types do not allow.
  const field = merged.kind === 'Deployment' ? 'strategy' : 'updateStrategy';
  const strategy = valueAt(merged.spec, [field]);
  const isAsked = valueAt(applied, ['spec', field, 'rollingUpdate']);
  if (isMap(strategy) && (strategy.type ?? 'RollingUpdate') !== 'RollingUpdate' && !isAsked)
    delete strategy.rollingUpdate;
  return merged;
}

function mergeValue(live: unknown, wanted: unknown, owners: Ownership, name: string): unknown {
  if (Array.isArray(live) && Array.isArray(wanted)) return mergeList(live, wanted, owners);
  if (!isMap(live) || !isMap(wanted) || (owners.isAtomic && !SHARED_MAPS.includes(name)))
    return structuredClone(wanted);
  const fields = [...new Set([...Object.keys(live), ...Object.keys(wanted)])].map((key) => {
    const [was, asked] = [valueAt(live, [key]), valueAt(wanted, [key])];
    // Charts often leave a key without a value, which says no more than leaving it out.
    const value =
      asked === undefined || asked === null
        ? remainderOf(was, owners.field(key), key)
        : mergeValue(was, asked, owners.field(key), key);
    return [key, value];
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** What stays of a field that the manifest does not have. */
function remainderOf(live: unknown, owners: Ownership, name: string): unknown {
  if (!owners.wasApplied || HELMS_OWN.test(name)) return live;
  if (Array.isArray(live) && owners.sameness) {
    const rest = mergeList(live, [], owners);
    return rest.length > 0 ? rest : undefined;
  }
  if (owners.isDropped && !SHARED_MAPS.includes(name)) return undefined;
  return isMap(live) ? mergeValue(live, {}, owners, name) : live;
}

/** Items that someone else has added keep their place. */
function mergeList(live: unknown[], wanted: unknown[], owners: Ownership): unknown[] {
  const isSame = owners.sameness;
  if (!isSame) return structuredClone(wanted);
  const merged = wanted.map((item) =>
    mergeValue(
      live.find((each) => isSame(item, each)),
      item,
      owners.item(item, isSame),
      '',
    ),
  );
  for (const [index, item] of live.entries()) {
    const isTheirs = !wanted.some((each) => isSame(each, item)) && !owners.item(item, isSame).wasApplied;
    if (isTheirs) merged.splice(index, 0, item);
  }
  return merged;
}
