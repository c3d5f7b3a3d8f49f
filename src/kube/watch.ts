import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, collectionPath, type Filter } from './client.js';
import { ApiError, hasStatus, messageOf } from './errors.js';
import { type AnyObject, isKind, type Kind, type LabelSelector, type Objects, RESOURCES } from './objects.js';
import { formatSelector, matches } from './selectors.js';

/** The API server sends a bookmark about once a minute, so a longer silence is a dead connection. */
const SILENCE_MS = 75_000;
/** Left to itself, the API server ends a watch within the hour. */
const LIFETIME_SECONDS = String(24 * 3600);
const KEEP_ALIVE_MS = 5000;
const LONGEST_BACKOFF_MS = 1500;
/** A role that is being replaced, or a CRD that is being upgraded, refuses for a moment. */
const BLIND_MS = 5000;

export interface WatchSpec<K extends Kind = Kind> {
  kind: K;
  namespace: string;
  name?: string;
  labels?: LabelSelector;
  fields?: string;
  /** Skip what exists already, and follow only what happens from now on. */
  fromNow?: boolean;
  /** Nothing matches until we make it so, and until then no request is spent on it. */
  isEmptyUntilWritten?: boolean;
}

/** An object's last known state. One that is gone keeps its entry, so that late news cannot bring it back. */
interface RecordEntry<T> {
  version: number;
  object?: T;
}

/** A copy of some objects that follows the cluster, and never goes back in time. */
export class Watch<K extends Kind = Kind> {
  isDormant: boolean;
  /** Set when the objects can be neither watched nor listed any more, so that the copy is out of date. */
  failure?: ApiError;
  private readonly entries = new Map<string, RecordEntry<Objects[K]>>();
  private readonly filter: Filter;
  private resourceVersion = '';
  private stream = new AbortController();

  constructor(
    private readonly client: Client,
    readonly watchSpec: WatchSpec<K>,
    private readonly onChange: () => void,
    private readonly signal: AbortSignal,
  ) {
    this.isDormant = watchSpec.isEmptyUntilWritten ?? false;
    this.filter = {
      labelSelector: watchSpec.labels && formatSelector(watchSpec.labels),
      fieldSelector: watchSpec.name ? `metadata.name=${watchSpec.name}` : watchSpec.fields,
    };
    signal.addEventListener('abort', () => this.stream.abort(), { once: true });
  }

  get objects(): Objects[K][] {
    return [...this.entries.values()].flatMap((entry) => entry.object ?? []);
  }

  /** Resolves once the copy is complete, and keeps it so until the signal ends the watch. */
  async start(): Promise<void> {
    if (this.isDormant) return;
    await this.list();
    void this.follow(false);
  }

  /** Reads everything again. If that shows news which the stream had not brought, the stream is replaced. */
  async refresh(): Promise<void> {
    this.wake();
    if (!this.watchSpec.fromNow && (await this.list())) this.stream.abort();
  }

  /** Takes in the reply to a request, so that the next decision need not wait for the stream. */
  learn(object: AnyObject): void {
    const { kind, namespace, name, labels } = this.watchSpec;
    const { metadata } = object;
    if (!isKind(object, kind) || metadata.namespace !== namespace || (name && metadata.name !== name)) return;
    const inView = matches(labels ?? {}, metadata.labels);
    this.note(metadata.uid, Number(metadata.resourceVersion), inView ? object : undefined);
    if (inView) this.wake();
  }

  forget(object: AnyObject): void {
    this.note(object.metadata.uid, Number.POSITIVE_INFINITY, undefined);
  }

  private wake(): void {
    if (this.isDormant) void this.follow(true);
    this.isDormant = false;
  }

  private note(uid: string, version: number, object: Objects[K] | undefined): boolean {
    if (version <= (this.entries.get(uid)?.version ?? -1)) return false;
    this.entries.set(uid, { version, object });
    this.onChange();
    return true;
  }

  private async list(skipExisting = this.watchSpec.fromNow && !this.resourceVersion): Promise<boolean> {
    const { kind, namespace } = this.watchSpec;
    const filter = skipExisting ? { ...this.filter, limit: '1' } : this.filter;
    const { items, resourceVersion } = await this.client.listWithVersion(kind, namespace, filter, {
      signal: this.signal,
    });
    this.resourceVersion = resourceVersion;
    if (skipExisting) return false;
    const listed = new Set(items.map((item) => item.metadata.uid));
    const gone = this.objects.filter((object) => !listed.has(object.metadata.uid));
    const news = [
      ...gone.map((object) => this.note(object.metadata.uid, Number(resourceVersion), undefined)),
      ...items.map((item) => this.note(item.metadata.uid, Number(item.metadata.resourceVersion), item)),
    ];
    return news.includes(true);
  }

  private async follow(mustList: boolean): Promise<void> {
    let expired = mustList;
    let backoffMs = 0;
    let refusals = 0;
    let blindSince: number | undefined;
    while (!this.signal.aborted) {
      const opened = performance.now();
      this.stream = new AbortController();
      try {
        if (expired) await this.list();
        expired = false;
        blindSince = undefined;
        await this.read(this.stream.signal);
        refusals = 0;
      } catch (error) {
        if (this.stream.signal.aborted) continue;
        if (hasStatus(error, 403, 404) && !this.client.connection.mayBeStarting()) {
          if (++refusals > 1) this.warn(expired ? 'read' : 'watched, so they are polled', error);
          if (expired) blindSince ??= performance.now();
          if (blindSince !== undefined && performance.now() - blindSince > BLIND_MS) {
            this.fail(error);
            blindSince = Number.POSITIVE_INFINITY;
          }
        }
        // 504 is how a restarted server says that it has not reached our version yet. Lists stand in for a refused watch.
        expired ||= hasStatus(error, 403, 404, 410, 504);
        this.client.connection.log.warn({ kind: this.watchSpec.kind, error: messageOf(error) }, 'watch interrupted');
      }
      const wasBrief = performance.now() - opened < LONGEST_BACKOFF_MS;
      backoffMs = wasBrief ? Math.min(LONGEST_BACKOFF_MS, backoffMs * 2 + 50) : 0;
      await sleep(backoffMs * (0.5 + Math.random() / 2), null, { signal: this.signal }).catch(() => undefined);
    }
  }

  private warn(how: string, { message }: ApiError): void {
    const { kind, namespace } = this.watchSpec;
    this.client.connection.warn(`${RESOURCES[kind].plural} in namespace ${namespace} cannot be ${how}: ${message}`);
  }

  /** Events only explain what the other objects show. */
  private fail(error: ApiError): void {
    if (this.watchSpec.kind === 'Event') return;
    this.failure = error;
    this.onChange();
  }

  private async read(signal: AbortSignal): Promise<void> {
    const response = await this.client.connection.open({
      path: collectionPath(RESOURCES[this.watchSpec.kind], this.watchSpec.namespace),
      query: {
        ...this.filter,
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.resourceVersion,
        timeoutSeconds: LIFETIME_SECONDS,
      },
      silenceMs: SILENCE_MS,
      signal,
    });
    // Finds a broken route long before a bookmark is missed.
    response.socket.setKeepAlive(true, KEEP_ALIVE_MS);
    // Events have no watch cache, and so no bookmarks: their silence means nothing.
    if (this.watchSpec.kind === 'Event') response.setTimeout(0);
    try {
      for await (const line of createInterface({ input: response })) {
        const { type, object } = JSON.parse(line);
        if (type === 'ERROR') throw new ApiError(object.code, object.message);
        const { uid, resourceVersion } = object.metadata;
        this.resourceVersion = resourceVersion;
        if (type !== 'BOOKMARK') this.note(uid, Number(resourceVersion), type === 'DELETED' ? undefined : object);
      }
    } finally {
      response.destroy();
    }
  }
}
