/** Takes a change out of a `spec` of which nothing is known but that Services appear in it by name. */
import { isDeepStrictEqual } from 'node:util';
import { isMap, valueAt } from '../../manifests/manifest.js';
import type { CanaryServices } from '../router.js';

/**
 * `live` without the change from `own` to `written`. Where someone has changed what we changed, their value stays, and
 * `onConflict` is called. Lists are compared item by item only while all three are as long.
 */
export function undo(live: unknown, written: unknown, own: unknown, onConflict?: () => void): unknown {
  if (isDeepStrictEqual(live, written)) return own;
  if (isDeepStrictEqual(written, own)) return live;
  const undoAt = (key: string | number): unknown =>
    undo(valueAt(live, [key]), valueAt(written, [key]), valueAt(own, [key]), onConflict);
  if (isMap(live) && isMap(written) && isMap(own)) {
    const entries = Object.keys({ ...own, ...written, ...live }).map((key) => [key, undoAt(key)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  if (Array.isArray(live) && [written, own].every((list) => Array.isArray(list) && list.length === live.length))
    return live.map((_, place) => undoAt(place));
  onConflict?.();
  return live;
}

/** Points whatever names a canary Service, as `web-new-1` or `web-new-1.shop.svc`, at the Service beside it. */
export function withoutCanaries(spec: unknown, canaries: CanaryServices): unknown {
  const restored = (text: string): string =>
    Object.entries(canaries).reduce((left, [own, canary]) => left.replaceAll(canary, own), text);
  return JSON.parse(restored(JSON.stringify(spec ?? {})));
}
