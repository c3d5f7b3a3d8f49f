import { EventEmitter, once } from 'node:events';
import type { Client } from '../kube/client.js';
import { quietly } from '../kube/errors.js';
import type { ConfigMap } from '../kube/kinds.js';
import { isDeleted } from '../kube/objects.js';
import { Watch } from '../kube/watch.js';
import { ReleaseRecord } from './record.js';

/** One release's record as the cluster has it. Once the record is deleted, its last version stays here. */
export class RecordFeed {
  stored: ConfigMap;
  isGone = false;
  private decoded: ReleaseRecord;
  private readonly watch: Watch;
  private readonly closing = new AbortController();
  private readonly changes = new EventEmitter();

  constructor(
    private readonly client: Client,
    record: ReleaseRecord,
    onChange?: () => void,
  ) {
    this.stored = record.stored;
    this.decoded = new ReleaseRecord(client, record.stored);
    if (onChange) this.changes.on('change', onChange);
    const { namespace, name } = record.stored.metadata;
    const watchSpec = { kind: 'ConfigMap', namespace, name, mayBePolled: true } as const;
    this.watch = new Watch(client, watchSpec, () => this.update(), this.closing.signal);
  }

  /** The last version that could be read. */
  get record(): ReleaseRecord {
    if (this.decoded.stored !== this.stored)
      this.decoded = quietly(() => new ReleaseRecord(this.client, this.stored)) ?? this.decoded;
    return this.decoded;
  }

  async start(): Promise<void> {
    await this.watch.start();
    this.update();
  }

  /** Resolves when there is news or the time is up, and rejects when the signal fires. */
  async changed(withinMs: number, signal: AbortSignal): Promise<void> {
    const timer = setTimeout(() => this.changes.emit('wake'), withinMs);
    await once(this.changes, 'wake', { signal }).finally(() => clearTimeout(timer));
  }

  [Symbol.dispose](): void {
    this.closing.abort();
  }

  private update(): void {
    const { uid, resourceVersion } = this.stored.metadata;
    const current = this.watch.objects.get(uid) as ConfigMap | undefined;
    if (this.isGone) return;
    if (!current || isDeleted(current)) this.isGone = true;
    else if (Number(current.metadata.resourceVersion) > Number(resourceVersion)) this.stored = current;
    else return;
    this.changes.emit('change');
    this.changes.emit('wake');
  }
}
