import { Cache } from '../kube/cache.js';
import { messageOf } from '../kube/errors.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { type Lock, LockLost } from '../store/lock.js';
import { endingNote, isFollowed, writeNotes } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { conclude } from './conclusion.js';
import { entriesOf, reconcilersOf, secretsOf, watchSpecsOf } from './entries.js';
import { Inbox } from './inbox.js';
import { liveStatusOf } from './live-status.js';
import { type Orders, Runner, type Stop } from './runner.js';
import type { Session } from './session.js';
import { command } from './suggestions.js';

export interface Run extends Orders {
  lock: Lock;
  record: ReleaseRecord;
  specs: unknown[];
}

/** Runs a recorded release as far as it goes, and says how that ended. It never throws. */
export async function drive(session: Session, { lock, record, specs, ...orders }: Run): Promise<Result> {
  const { state } = record;
  const { id, settings, strategy } = state;
  const workloads = state.members.filter(({ role }) => role !== 'object');
  const images = Object.fromEntries(
    workloads.map(({ kind, name, images }) => [titleOf(addressOf(kind, '', name)), images]),
  );
  session.emit({
    type: 'started',
    id,
    strategy,
    resumed: state.phase !== 'new',
    aborting: state.phase === 'aborting',
    images,
  });
  session.client.connection.patienceMs = settings.timeout;
  const all = entriesOf(record, specs);
  session.redactor.learn(secretsOf(all));
  const { watched, read } = watchSpecsOf(record, all);
  using cache = new Cache(session.client, watched, read);
  using inbox = new Inbox(session.client, record, lock, () => cache.announce());
  // A watcher did not begin the release, so a signal only sends it away.
  const signal = orders.watching ? inbox.aborted : AbortSignal.any([session.signal, inbox.aborted]);
  let runner: Runner | undefined;
  try {
    const [owners] = await Promise.all([record.owners(lock.fence), cache.start(), inbox.feed.start()]);
    const reconcilers = reconcilersOf(record, all, owners, session.routers);
    const running = new Runner({ ...session, signal }, record, lock, cache, inbox, reconcilers, orders);
    runner = running;
    session.show?.(() => liveStatusOf(record, cache, running.why));
    const resultOf = (stop: Stop): Result =>
      session.redactor.redact(conclude(session, stop, record, running.reconcilers.reports(), running.failure));
    const tellFollowers = async (stop: Stop): Promise<void> => {
      const { stored } = inbox.feed;
      if (isFollowed(stored))
        await writeNotes(session.client, stored, () => endingNote(resultOf(stop)), { fence: lock.fence });
    };
    return resultOf(await running.run(tellFollowers));
  } catch (error) {
    session.client.connection.log.error({ err: session.redactor.describe(error) }, 'run ended early');
    const common = { id, failure: runner?.failure };
    if (error instanceof LockLost) {
      return result('failed', 'Locked', `This run stopped writing, because ${error.message}.`, {
        ...common,
        next: [command('status', record, session)],
      });
    }
    const next = ['resume', ...(state.phase === 'pruning' ? [] : ['abort'])].map((verb) =>
      command(verb, record, session),
    );
    return result(
      'failed',
      reasonFor(error),
      `${messageOf(error)}. Release ${id} is unfinished: run \`${next.join('` or `')}\`.`,
      { ...common, next },
    );
  }
}
