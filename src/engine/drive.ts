import { Cache } from '../kube/cache.js';
import { messageOf } from '../kube/errors.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { type Lock, LockLost } from '../store/lock.js';
import type { ReleaseRecord } from '../store/record.js';
import { conclude } from './conclusion.js';
import { entriesOf, reconcilersOf, watchSpecsOf } from './entries.js';
import type { Gating } from './gates/scheduler.js';
import { liveStatusOf } from './live-status.js';
import { Runner } from './runner.js';
import type { Session } from './session.js';
import { command } from './suggestions.js';

export interface Run {
  lock: Lock;
  record: ReleaseRecord;
  specs: unknown[];
  pausesToPass?: number;
  /** Left out by a run that only goes back. */
  gating?: Gating;
}

/** Runs a recorded release as far as it goes, and says how that ended. It never throws. */
export async function drive(session: Session, { lock, record, specs, pausesToPass = 0, gating }: Run): Promise<Result> {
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
  const { watched, read } = watchSpecsOf(record, all);
  using cache = new Cache(session.client, watched, read);
  let runner: Runner | undefined;
  try {
    const [owners] = await Promise.all([record.owners(lock.fence), cache.start()]);
    runner = new Runner(session, record, lock, cache, reconcilersOf(record, all, owners), gating);
    session.show?.(() => liveStatusOf(record, cache, runner?.why));
    const stop = await runner.run(pausesToPass);
    return conclude(session, stop, record, runner.reconcilers.reports(), runner.failure);
  } catch (error) {
    session.client.connection.log.error({ err: error }, 'run ended early');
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
