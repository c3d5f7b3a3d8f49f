import type { Client } from '../kube/client.js';
import type { Failure } from '../model/reconciler.js';
import type { Lock } from '../store/lock.js';
import { endingOn, type RunRequest, requestOn } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { RecordFeed } from '../store/record-feed.js';
import { isGoingBack, pausing } from '../store/state.js';

/** What reaches a run through its record: the requests of other commands, and the news that one has taken over. */
export class Inbox {
  readonly feed: RecordFeed;
  /** Someone has asked the run to go on from the pause that it is in. */
  isPromoted = false;
  private readonly abortion = new AbortController();
  private hurriedAt?: number;

  /** `wake` is called when there is a request to take, or the record has gone. */
  constructor(
    client: Client,
    private readonly record: ReleaseRecord,
    private readonly lock: Lock,
    private readonly wake: () => void,
  ) {
    this.feed = new RecordFeed(client, record, () => this.look());
    this.look();
  }

  /** Fires when someone asks for an abort. Such a request stands until the release has ended. */
  get aborted(): AbortSignal {
    return this.abortion.signal;
  }

  get abortedFor(): Failure | undefined {
    return this.aborted.reason;
  }

  /** Whether someone has ended the wait of the step under way. */
  get isHurried(): boolean {
    return this.hurriedAt === this.record.state.place;
  }

  /** Whether a run has taken in a promotion of the pause that the release is at, and was killed before it was past. */
  get owesPromotion(): boolean {
    const { plan, place, pausedAt, answered } = this.record.state;
    const request = requestOn(this.feed.stored, 'promote');
    const isForThisPause = plan[place]?.kind === 'pause' && pausedAt?.place === place && request?.place === place;
    return isForThisPause && request.id === answered?.promote;
  }

  hurry(): void {
    this.hurriedAt = this.record.state.place;
  }

  /** Takes in the new requests, and says what they were. One that does not fit the moment is dropped. */
  hear(): string[] {
    const { state } = this.record;
    const [toPause, toPromote] = [this.take('pause'), this.take('promote')];
    if (toPause && state.phase === 'running') {
      pausing(state, toPause.by);
      return [`${toPause.by} asked to pause the release`];
    }
    const isPaused = state.phase === 'paused';
    if (toPromote?.place !== state.place || isGoingBack(state) || !(isPaused || toPromote.now)) return [];
    this.isPromoted = isPaused;
    if (toPromote.now) this.hurry();
    return [`${toPromote.by} asked to ${isPaused ? 'promote the release' : 'end this wait'}`];
  }

  [Symbol.dispose](): void {
    this.feed[Symbol.dispose]();
  }

  /** Returns each request once. The record says so from its next save on, for the runs that follow. */
  private take(verb: 'pause' | 'promote'): RunRequest | undefined {
    const { state } = this.record;
    const request = this.pending(verb);
    if (request) state.answered = { ...state.answered, [verb]: request.id };
    return request;
  }

  private pending(verb: 'pause' | 'promote'): RunRequest | undefined {
    const request = requestOn(this.feed.stored, verb);
    return request?.id === this.record.state.answered?.[verb] ? undefined : request;
  }

  private look(): void {
    const { feed, lock } = this;
    if (lock.isIdle && (lock.isSavedByAnother(feed.record) || (feed.isGone && endingOn(feed.stored)))) lock.resign();
    const by = requestOn(feed.stored, 'abort')?.by;
    if (by !== undefined)
      this.abortion.abort({ reason: 'AbortedByOthers', message: `${by} asked to abort the release` });
    if (feed.isGone || this.pending('pause') || this.pending('promote')) this.wake();
  }
}
