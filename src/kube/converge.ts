import { Refusal } from '../refusal.js';
import { Cache, type Snapshot } from './cache.js';
import type { Client } from './client.js';
import type { Fence } from './connection.js';
import type { WatchSpec } from './watch.js';
import { perform, type Write } from './writes.js';

/** A watch that has gone silent must not look like a controller that does nothing. */
const DOUBT_MS = 3000;

export interface Task {
  watchSpecs: WatchSpec[];
  /** The next writes: none while it waits, and `undefined` when it is done. */
  decide(snapshot: Snapshot): Write[] | undefined;
  timeoutMs: number;
  /** What to say if the time runs out. */
  stuck: string;
  signal?: AbortSignal;
  fence?: Fence;
}

/** Watches, decides and writes as the runner does, for a change that has no record, no steps and no rollback. */
export async function converge(
  client: Client,
  { watchSpecs, decide, timeoutMs, stuck, signal, fence }: Task,
): Promise<void> {
  using cache = new Cache(client, watchSpecs);
  const deadline = AbortSignal.timeout(timeoutMs);
  await cache.start();
  for (;;) {
    const writes = decide(cache.snapshot());
    if (!writes) return;
    if (signal?.aborted) throw new Refusal('Interrupted', 'Interrupted');
    if (deadline.aborted) throw new Refusal('Timeout', `${stuck} within --timeout`);
    await Promise.all(writes.map((write) => perform(write, client, cache, { fence })));
    const since = performance.now();
    await cache.changed(DOUBT_MS, AbortSignal.any(signal ? [deadline, signal] : [deadline]));
    if (performance.now() - since >= DOUBT_MS) await cache.refresh();
  }
}
