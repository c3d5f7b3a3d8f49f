import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, collectionPath, type Filter } from './client.js';
import { ApiError, hasStatus, messageOf } from './errors.js';
import { type AnyObject, type Kind, type LabelSelector, RESOURCES, type Resource } from './kinds.js';
import { qualifiedKind } from './objects.js';
import { formatSelector, matches } from './selectors.js';

/** The API server sends a bookmark about once a minute, so a longer silence is a dead connection. */
const SILENCE_MS = 75_000;
/** Left to itself, the API server ends a watch within the hour. */
const LIFETIME_SECONDS = String(24 * 3600);
const KEEP_ALIVE_MS = 5000;
const LONGEST_BACKOFF_MS = 1500;
/** A role that is being replaced, or a CRD that is being upgraded, refuses for a moment. */
const BLIND_MS = 5000;
/** Far longer than a reply or an event can be late. */
const TOMBSTONE_MS = 600_000;

export type WatchSpec = ({ kind: Kind; resource?: undefined } | { kind: string; resource: Resource }) & {
  /** For a cluster-wide resource, the namespace whose snapshots show it. */
  namespace: string;
  /** The namespace whose snapshots show the objects, if that is not their own. */
  shownIn?: string;
  name?: string;
  labels?: LabelSelector;
  fields?: string;
  /** Skip what exists already, and follow only what happens from now on. */
  fromNow?: boolean;
  /** Nothing matches until we make it so, and until then no request is spent on it. */
  isEmptyUntilWritten?: boolean;
  /** The right to watch is not asked for, so reading at intervals in its place is no news. */
  mayBePolled?: boolean;
};

/** A copy of some objects that follows the cluster, and never goes back in time. */
export class Watch {
  /** Qualified by its API group. */
  readonly kind: string;
  isDormant: boolean;
  /** Set when the objects can be neither watched nor listed any more, so that the copy is out of date. */
  failure?: ApiError;
  /** By uid. */
  readonly objects = new Map<string, AnyObject>();
  /** What has gone lately, oldest first, so that late news cannot bring it back. */
  private readonly tombstones = new Map<string, { version: number; at: number }>();
  private readonly resource: Resource;
  private readonly filter: Filter;
  private resourceVersion = '';
  private stream = new AbortController();

  constructor(
    private readonly client: Client,
    readonly watchSpec: WatchSpec,
    private readonly onChange: () => void,
    private readonly signal: AbortSignal,
  ) {
    this.resource = watchSpec.resource ?? RESOURCES[watchSpec.kind];
    this.kind = qualifiedKind({ kind: watchSpec.kind, apiVersion: this.resource.apiVersion });
    this.isDormant = watchSpec.isEmptyUntilWritten ?? false;
    this.filter = {
      labelSelector: watchSpec.labels && formatSelector(watchSpec.labels),
      fieldSelector: watchSpec.name ? `metadata.name=${watchSpec.name}` : watchSpec.fields,
    };
    signal.addEventListener('abort', () => this.stream.abort(), { once: true });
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
    if (!this.concerns(object)) return;
    const { metadata } = object;
    const inView = matches(this.watchSpec.labels ?? {}, metadata.labels);
    this.note(metadata.uid, Number(metadata.resourceVersion), inView ? object : undefined);
    if (inView) this.wake();
  }

  forget(object: AnyObject): void {
    if (this.concerns(object)) this.note(object.metadata.uid, Number.POSITIVE_INFINITY, undefined);
  }

  private concerns(object: AnyObject): boolean {
    const { namespace, name = object.metadata.name } = this.watchSpec;
    const isHere = this.resource.isClusterWide || object.metadata.namespace === namespace;
    return qualifiedKind(object) === this.kind && isHere && object.metadata.name === name;
  }

  private wake(): void {
    if (this.isDormant) void this.follow(true);
    this.isDormant = false;
  }

  /** Returns whether it was news. */
  private note(uid: string, version: number, object: AnyObject | undefined): boolean {
    const known = this.tombstones.get(uid)?.version ?? Number(this.objects.get(uid)?.metadata.resourceVersion ?? -1);
    if (version <= known) return false;
    this.tombstones.delete(uid);
    if (object) this.objects.set(uid, object);
    else this.bury(uid, version);
    this.onChange();
    return true;
  }

  private bury(uid: string, version: number): void {
    const now = performance.now();
    this.objects.delete(uid);
    this.tombstones.set(uid, { version, at: now });
    for (const [oldest, { at }] of this.tombstones) {
      if (now - at < TOMBSTONE_MS) break;
      this.tombstones.delete(oldest);
    }
  }

  private async list(skipExisting = this.watchSpec.fromNow && !this.resourceVersion): Promise<boolean> {
    const { kind, namespace } = this.watchSpec;
    const filter = skipExisting ? { ...this.filter, limit: '1' } : this.filter;
    const { items, resourceVersion } = await this.client.at(this.resource).listWithVersion(kind, namespace, filter, {
      signal: this.signal,
    });
    this.resourceVersion = resourceVersion;
    if (skipExisting) return false;
    const listed = new Set(items.map((item) => item.metadata.uid));
    const gone = [...this.objects.keys()].filter((uid) => !listed.has(uid));
    const news = [
      ...gone.map((uid) => this.note(uid, Number(resourceVersion), undefined)),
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
          if (++refusals > 1 && !this.watchSpec.mayBePolled)
            this.warn(expired ? 'read' : 'watched, so they are polled', error);
          if (expired) blindSince ??= performance.now();
          if (blindSince !== undefined && performance.now() - blindSince > BLIND_MS) {
            this.fail(error);
            blindSince = Number.POSITIVE_INFINITY;
          }
        }
        // 504 is how a restarted server says that it has not reached our version yet. Lists stand in for a refused watch.
        expired ||= hasStatus(error, 403, 404, 410, 504);
        this.client.connection.log.warn({ kind: this.kind, error: messageOf(error) }, 'watch interrupted');
      }
      const wasBrief = performance.now() - opened < LONGEST_BACKOFF_MS;
      backoffMs = wasBrief ? Math.min(LONGEST_BACKOFF_MS, backoffMs * 2 + 50) : 0;
      await sleep(backoffMs * (0.5 + Math.random() / 2), null, { signal: this.signal }).catch(() => undefined);
    }
  }

  private warn(how: string, { message }: ApiError): void {
    const { namespace } = this.watchSpec;
    this.client.connection.warn(`${this.resource.plural} in namespace ${namespace} cannot be ${how}: ${message}`);
  }

  /** Events only explain what the other objects show. */
  private fail(error: ApiError): void {
    if (this.kind === 'Event') return;
    this.failure = error;
    this.onChange();
  }

  private async read(signal: AbortSignal): Promise<void> {
    const response = await this.client.connection.open({
      path: collectionPath(this.resource, this.watchSpec.namespace),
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
    if (this.kind === 'Event') response.setTimeout(0);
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
