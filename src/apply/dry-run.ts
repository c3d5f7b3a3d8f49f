import { isDeepStrictEqual } from 'node:util';
import type { Operation } from 'fast-json-patch';
import { klona } from 'klona/json';
import type { Client } from '../kube/client.js';
import { hasStatus } from '../kube/errors.js';
import type { AnyObject } from '../kube/kinds.js';
import { send, type Write } from '../kube/writes.js';
import type { ManifestObject } from '../manifests/manifest.js';
import { withoutSecrets } from '../manifests/redaction.js';
import { Refusal } from '../refusal.js';

/** One kind of write that a release will make, on its way forward or back. */
export interface DryRunWrite {
  /** Follows "The release needs to", as in `pause deployment/web`. */
  purpose: string;
  /** Its object may stand in for one like it that does not exist yet. */
  write: Write;
}

/** Tries the writes as dry runs, so that an admission policy refuses the release and does not strand it half-way. */
export async function dryRunWrites(client: Client, dryRuns: DryRunWrite[], remedy = ''): Promise<void> {
  const denials = await Promise.all(dryRuns.map(({ write }) => denialOf(client, write)));
  const index = denials.findIndex(Boolean);
  if (index >= 0) throw rejected(dryRuns[index]?.purpose ?? '', denials[index] ?? '', remedy);
}

export function rejected(purpose: string, denial: string, remedy: string): Refusal {
  const problem = `The release needs to ${purpose}, and the cluster rejects that: ${denial}`;
  return new Refusal('Rejected', [problem, remedy].filter(Boolean).join('\n'));
}

/** The server's reason, if it would refuse the write. An object that is gone, or is there already, tells nothing. */
export async function denialOf(client: Client, write: Write): Promise<string | undefined> {
  try {
    await send(write, client, { dryRun: true });
    return undefined;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return undefined;
    if (!hasStatus(error, 400, 403, 422)) throw error;
    // Missing permissions are listed together by the check of permissions, which follows.
    if (/ cannot \w+ resource /.test(error.message)) return undefined;
    return withoutSecrets(error.message, write.object as ManifestObject);
  }
}

/** A patch for a dry run. It sets whole fields of `metadata` and `spec`, so it fits whatever has changed since. */
export function overwrite<T extends AnyObject>(object: T, change: (draft: T) => void): Write {
  const draft = klona(object);
  change(draft);
  const operations = ['metadata', 'spec'].flatMap((part) => {
    const [before, after] = [object, draft].map((each): Record<string, unknown> => Reflect.get(each, part) ?? {});
    return Object.keys({ ...before, ...after })
      .filter((key) => !isDeepStrictEqual(before?.[key], after?.[key]))
      .map((key): Operation => ({ op: 'add', path: `/${part}/${key}`, value: after?.[key] ?? null }));
  });
  return { verb: 'patch', object, operations };
}
