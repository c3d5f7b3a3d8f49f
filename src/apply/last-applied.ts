import { klona } from 'klona/json';
import stringify from 'safe-stable-stringify';
import { quietly } from '../kube/errors.js';
import type { Draft } from '../kube/kinds.js';
import { LAST_APPLIED, WAIT_FOR_ANNOTATION } from '../kube/marks.js';
import { annotate, isKind } from '../kube/objects.js';

/** All of an object's annotations hold 256 KiB, and others need some of that. */
const ROOM_FOR_ANNOTATIONS = 200_000;
const LONGEST_NAME = 253;
/** What `kubectl get -o yaml` leaves in a manifest, and no one means to apply. */
const SERVER_METADATA = ['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields', 'selfLink'];
const SERVER_ANNOTATIONS =
  /^(kube-rollout\/|deployment\.kubernetes\.io\/|deprecated\.daemonset\.)|\/last-applied-configuration$/;

/**
 * The object as `kubectl apply` would create it, with the manifest in an annotation. The next apply only needs to know
 * which fields were set, so a manifest that is too large for that is outlined.
 */
export function asApplied(manifest: Draft): { applied: Draft; isOutlined: boolean } {
  const applied = withoutServerFields(manifest);
  if (isKind(applied, 'Secret') && applied.stringData) {
    const encoded = Object.entries(applied.stringData).map(([key, text]) => [
      key,
      Buffer.from(text ?? '').toString('base64'),
    ]);
    applied.data = { ...applied.data, ...Object.fromEntries(encoded) };
    delete applied.stringData;
  }
  const room = ROOM_FOR_ANNOTATIONS - Buffer.byteLength(JSON.stringify(applied.metadata.annotations ?? {}));
  const fitting = (text = ''): string | undefined => (Buffer.byteLength(text) <= room ? text : undefined);
  const whole = fitting(stringify({ ...applied, metadata: { annotations: {}, ...applied.metadata } }));
  const { apiVersion, kind, metadata } = applied;
  const text =
    whole ??
    fitting(stringify(applied, withoutLongText)) ??
    stringify({ apiVersion, kind, metadata: { name: metadata.name } });
  annotate(applied, { [LAST_APPLIED]: `${text}\n` });
  return { applied, isOutlined: whole === undefined };
}

export function withoutServerFields(manifest: Draft): Draft {
  const object = klona(manifest);
  Reflect.deleteProperty(object, 'status');
  for (const key of SERVER_METADATA) Reflect.deleteProperty(object.metadata, key);
  for (const key of Object.keys(object.metadata.annotations ?? {}))
    if (SERVER_ANNOTATIONS.test(key) && key !== WAIT_FOR_ANNOTATION) annotate(object, { [key]: undefined });
  return object;
}

/** The manifest that kubectl or rollout applied last. */
export function lastAppliedOf({ metadata }: Draft): unknown {
  return quietly(() => JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? ''));
}

function withoutLongText(_: string, value: unknown): unknown {
  return typeof value === 'string' && value.length > LONGEST_NAME ? '' : value;
}
