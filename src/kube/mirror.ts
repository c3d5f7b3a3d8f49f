import { EventEmitter, once, setMaxListeners } from 'node:events';
import type { Client } from './client.js';
import type { Kind, KubeObject, Objects } from './objects.js';
import { type Interest, Watch } from './watch.js';

/** The longest delay that a timer takes. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The watched objects at one moment, by kind. */
export type Snapshot = { readonly [K in Kind]?: readonly Objects[K][] };

/** Several watches, read as one. */
export class Mirror {
  private readonly watches: Watch[];
  private readonly closing = new AbortController();
  private readonly changes = new EventEmitter();
  private changedSinceSnapshot = false;

  constructor(client: Client, interests: Interest[]) {
    setMaxListeners(0, this.closing.signal);
    const onChange = (): void => {
      this.changedSinceSnapshot = true;
      this.changes.emit('change');
    };
    this.watches = interests.map((interest) => new Watch(client, interest, onChange, this.closing.signal));
  }

  async start(): Promise<void> {
    await Promise.all(this.watches.map((watch) => watch.start()));
  }

  snapshot(): Snapshot {
    this.changedSinceSnapshot = false;
    // A pod that moves from one watch to another is in both for a moment; the newer state counts.
    const newest = new Map<string, KubeObject>();
    for (const object of this.watches.flatMap((watch) => watch.objects)) {
      const { uid, resourceVersion } = object.metadata;
      if (Number(resourceVersion) > Number(newest.get(uid)?.metadata.resourceVersion ?? -1)) newest.set(uid, object);
    }
    const byKind: Partial<Record<Kind, KubeObject[]>> = {};
    for (const object of newest.values()) {
      byKind[object.kind] ??= [];
      byKind[object.kind]?.push(object);
    }
    return byKind as Snapshot;
  }

  /** Resolves when there is news since the last snapshot, the time is up, or the signal fires. */
  async changed(withinMs: number, signal: AbortSignal): Promise<void> {
    if (this.changedSinceSnapshot) return;
    const timer = setTimeout(() => this.changes.emit('change'), Math.min(Math.ceil(withinMs), LONGEST_TIMER_MS));
    await once(this.changes, 'change', { signal }).catch(() => undefined);
    clearTimeout(timer);
  }

  /** Checks the watches against a fresh read, for when one may have gone silent. */
  async refresh(kinds?: Kind[]): Promise<void> {
    const chosen = this.watches.filter((watch) => kinds?.includes(watch.interest.kind) ?? true);
    await Promise.all(chosen.map((watch) => watch.refresh()));
  }

  learn(object: KubeObject): void {
    for (const watch of this.watches) watch.learn(object);
  }

  forget(object: KubeObject): void {
    for (const watch of this.watches) watch.forget(object);
  }

  close(): void {
    this.closing.abort();
  }
}
