import { randomBytes } from 'node:crypto';
import { describeState, type ReleaseStatus } from '../engine/live-status.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { isKind } from '../kube/objects.js';
import { type Result, result } from '../model/result.js';
import { type CommandArgs, settingsOf } from '../planner/args.js';
import { type ResolvedTarget, resolveTarget } from '../planner/target.js';
import type { OnRivals } from '../store/lock.js';
import { endingOn, requestNote, type Verb, watchersOn, writeNotes } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { RecordFeed } from '../store/record-feed.js';
import type { ReleaseState } from '../store/state.js';
import { howItEnded, tellChanges, whereItIs } from './follow.js';
import { type Held, holding, isWatcherAtWork } from './holding.js';
import { whoAmI } from './identity.js';

/** How long a run that is known to be alive is followed, before its lock is looked at again. */
const FOLLOW_MS = 4000;
/** The watch of a record may be behind a fresh read. */
const CATCH_UP_MS = 2000;

/** What a command wants of the run that has a release. */
export interface Question {
  verb: Verb;
  now?: boolean;
  /** Whether the run that holds the lock is to be asked. It may refuse the command by throwing. */
  suits(record: ReleaseRecord): boolean;
  /** Whether a watcher is to be asked, though it holds no lock. */
  suitsWatcher?(record: ReleaseRecord): boolean;
  /** Whether the release has come far enough, short of its end. `asked` is its state at the time of asking. */
  isAnswered?(state: ReleaseState, asked: ReleaseState): boolean;
  /** The command's result, from how the release has ended or where it is. */
  answer(outcome: Result): Result | Promise<Result>;
}

/** Ends the wait for a lock that is no longer needed. */
class Answered extends Error {
  constructor(readonly outcome: () => Promise<Result>) {
    super('answered');
  }
}

/**
 * Asks the run that has the release, and follows it. If there is none, or it dies, `work` is done under the lock.
 * With `--wait-for-lock` nobody is asked.
 */
export async function asking(
  session: Session,
  args: CommandArgs,
  first: ResolvedTarget,
  question: Question,
  work: (held: Held) => Promise<Result>,
): Promise<Result> {
  if (settingsOf(args).waitForLock > 0) return holding(session, args, first, work);
  using request = new PendingRequest(session, question);

  const onRivals: OnRivals = async (rivals, isAlive) => {
    // A run of 0.1.0 has only a Lease, and hears nothing.
    if (!request.sent && rivals.some(({ object }) => isKind(object, 'ConfigMap'))) {
      const { record } = await resolveTarget(session, first.target);
      const isMeant = record && record.state.key === (first.record ?? record).state.key;
      if (isMeant && question.suits(record)) await request.send(record);
    }
    if (!request.sent) return isWatcherAtWork(session, first, isAlive);
    await request.follow(isAlive ? FOLLOW_MS : 0);
    return true;
  };

  try {
    if (first.record && watchersOn(first.record.stored).length > 0 && question.suitsWatcher?.(first.record)) {
      await request.send(first.record);
      while (request.isWatched) await request.follow(FOLLOW_MS);
    }
    const unlessAnswered = async (held: Held): Promise<Result> => {
      await request.checkAgainst(held.record);
      request.isOvertaken = true;
      return work(held);
    };
    return await holding(session, args, first, unlessAnswered, onRivals);
  } catch (error) {
    if (error instanceof Answered) return await question.answer(await error.outcome());
    if (!request.sent || !session.signal.aborted) throw error;
    // "Refused" would promise that nothing has changed.
    const { record } = request.sent.feed;
    const message = `Interrupted. The request to ${question.verb} release ${record.state.id} stands.`;
    return result('failed', 'Interrupted', message, {
      id: record.state.id,
      next: [command('status', record, session)],
    });
  }
}

/** One request, from its sending to its answer, which is thrown. */
class PendingRequest {
  sent?: { feed: RecordFeed; asked: ReleaseState };
  /** This command does the work itself, and tells of that itself. */
  isOvertaken = false;

  constructor(
    private readonly session: Session,
    private readonly question: Question,
  ) {}

  get isWatched(): boolean {
    return this.sent !== undefined && watchersOn(this.sent.feed.stored).length > 0;
  }

  async send(record: ReleaseRecord): Promise<void> {
    const { session } = this;
    const { verb, now } = this.question;
    const { id, place } = record.state;
    let told: ReleaseStatus = describeState(record.state);
    const feed: RecordFeed = new RecordFeed(session.client, record, () => {
      const before = told;
      told = describeState(feed.record.state);
      if (!this.isOvertaken) tellChanges(session, told, before);
    });
    this.sent = { feed, asked: record.state };
    const [by] = await Promise.all([whoAmI(session), feed.start()]);
    const note = requestNote(verb, { id: randomBytes(5).toString('hex'), by, place, now });
    session.emit({ type: 'notice', level: 'info', text: `asking the run of release ${id} to ${verb} it` });
    await writeNotes(session.client, feed.stored, () => note);
  }

  async follow(forMs: number): Promise<void> {
    if (!this.sent) return;
    const { feed } = this.sent;
    const end = performance.now() + forMs;
    for (;;) {
      if (this.isVoid) return this[Symbol.dispose]();
      if (feed.isGone) throw new Answered(() => howItEnded(this.session, feed));
      this.check(feed.record);
      if (performance.now() >= end) return;
      await feed.changed(end - performance.now(), this.session.signal);
    }
  }

  /** `record` was read under the lock. What the other run has done must not be done a second time. */
  async checkAgainst(record: ReleaseRecord | undefined): Promise<void> {
    if (!this.sent) return;
    const { feed, asked } = this.sent;
    if (record?.state.key === asked.key) return this.check(record);
    await this.follow(CATCH_UP_MS);
    if (this.sent) throw new Answered(() => howItEnded(this.session, feed));
  }

  [Symbol.dispose](): void {
    this.sent?.feed[Symbol.dispose]();
    this.sent = undefined;
  }

  /** The run died while it wrote its record, so there never was a release to ask about. */
  private get isVoid(): boolean {
    const feed = this.sent?.feed;
    return feed?.isGone === true && feed.record.state.phase === 'new' && !endingOn(feed.stored);
  }

  private check(record: ReleaseRecord): void {
    if (this.sent && this.question.isAnswered?.(record.state, this.sent.asked))
      throw new Answered(() => whereItIs(this.session, record));
  }
}
