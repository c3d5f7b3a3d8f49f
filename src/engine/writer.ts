import pMap from 'p-map';
import { unusedCopies } from '../apply/config-copies.js';
import type { Cache } from '../kube/cache.js';
import type { Fence } from '../kube/connection.js';
import { ApiError, hasStatus, messageOf, Unreachable } from '../kube/errors.js';
import { keyOf } from '../kube/objects.js';
import { perform, type Write } from '../kube/writes.js';
import { hideSecrets } from '../manifests/redaction.js';
import { Refusal } from '../refusal.js';
import { type Lock, LockLost } from '../store/lock.js';
import type { ReleaseState } from '../store/state.js';
import type { Session } from './session.js';

const AT_ONCE = { concurrency: 16 };

/** Makes a release's writes, under its lock. */
export class Writer {
  /** The server's reasons for refusing optional writes, by `keyOf`. */
  readonly rejections: Record<string, string> = {};

  constructor(
    private readonly session: Session,
    private readonly state: ReleaseState,
    private readonly lock: Lock,
    private readonly cache: Cache,
  ) {}

  /** Every write has ended, one way or the other, when this returns: a rollback must not race one. */
  async write(writes: Write[], interrupt: AbortSignal): Promise<void> {
    const { client } = this.session;
    const errors: unknown[] = [];
    const attempt = async (write: Write): Promise<void> => {
      await perform(write, client, this.cache, { fence: this.fenceFor(interrupt) }).catch((error: unknown) => {
        hideSecrets(error, write);
        if (write.optional && hasStatus(error, 400, 403, 422)) this.rejections[keyOf(write.object)] = error.message;
        else errors.push(error);
      });
    };
    await pMap(writes, attempt, AT_ONCE);
    if (errors.length === 0) return;
    // A write that was given up on may have landed all the same.
    if (!errors.some((error) => error instanceof Unreachable || error instanceof LockLost)) await this.cache.refresh();
    if (!interrupt.aborted) throw errors[0];
  }

  async removeUnusedCopies(): Promise<void> {
    const { client } = this.session;
    const { copiesIn = [], key } = this.state;
    const copies = (await Promise.all(copiesIn.map((namespace) => unusedCopies(client, namespace, key)))).flat();
    const writes = copies.map((object): Write => ({ verb: 'delete', object, optional: true }));
    await this.write(writes, new AbortController().signal);
  }

  /** A write that keeps failing while the lock can be renewed is no outage, but something like a webhook that is down. */
  private fenceFor(interrupt: AbortSignal): Fence {
    const { blockedTimeout, timeout } = this.state.settings;
    const began = this.lock.clock();
    return async (lastError) => {
      await this.lock.fence();
      const hasLasted =
        lastError instanceof ApiError && this.lock.clock() - began > Math.min(blockedTimeout, timeout / 2);
      if (hasLasted || (lastError && interrupt.aborted)) throw new Refusal('Rejected', messageOf(lastError));
    };
  }
}
