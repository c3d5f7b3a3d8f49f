import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { Mirror, type Snapshot } from '../kube/mirror.js';
import type { Interest } from '../kube/watch.js';
import { perform, type Write } from '../kube/writes.js';
import { Refusal } from '../refusal.js';

/** A watch that has gone silent must not look like a controller that does nothing. */
const DOUBT_MS = 3000;

export interface Task {
  interests: Interest[];
  /** The next writes: none while it waits, and `undefined` when it is done. */
  decide(snapshot: Snapshot): Write[] | undefined;
  timeoutMs: number;
  /** What to say if the time runs out. */
  stuck: string;
  signal?: AbortSignal;
  fence?: Fence;
}

/** The runner's loop in small, for a change that has no record. */
export async function converge(
  client: Client,
  { interests, decide, timeoutMs, stuck, signal, fence }: Task,
): Promise<void> {
  const mirror = new Mirror(client, interests);
  const deadline = AbortSignal.timeout(timeoutMs);
  try {
    await mirror.start();
    for (;;) {
      const writes = decide(mirror.snapshot());
      if (!writes) return;
      if (signal?.aborted) throw new Refusal('Interrupted', 'Interrupted');
      if (deadline.aborted) throw new Refusal('Timeout', `${stuck} within --timeout`);
      await Promise.all(writes.map((write) => perform(write, client, mirror, { fence })));
      const since = performance.now();
      await mirror.changed(DOUBT_MS, AbortSignal.any(signal ? [deadline, signal] : [deadline]));
      if (performance.now() - since >= DOUBT_MS) await mirror.refresh();
    }
  } finally {
    mirror.close();
  }
}
