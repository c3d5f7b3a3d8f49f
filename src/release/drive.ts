import { messageOf } from '../kube/errors.js';
import { Mirror } from '../kube/mirror.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { command } from './commands.js';
import { conclude } from './conclusion.js';
import type { Gating } from './gates/gating.js';
import { type Lock, LockLost } from './lock.js';
import { interestsOf, listed, membersOf } from './members.js';
import { pictureOf } from './picture.js';
import type { ReleaseRecord } from './record.js';
import { type Result, reasonFor, result } from './result.js';
import { Runner } from './runner.js';
import type { Session } from './session.js';

export interface Run {
  lock: Lock;
  record: ReleaseRecord;
  subjects: unknown[];
  pausesToPass?: number;
  /** Left out by a run that only goes back. */
  gating?: Gating;
}

/** Runs a recorded release as far as it goes, and says how that ended. It never throws. */
export async function drive(
  session: Session,
  { lock, record, subjects, pausesToPass = 0, gating }: Run,
): Promise<Result> {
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
  const all = listed(record, subjects);
  const { watched, read } = interestsOf(record, all);
  const mirror = new Mirror(session.client, watched, read);
  let runner: Runner | undefined;
  try {
    const [owners] = await Promise.all([record.owners(lock.fence), mirror.start()]);
    runner = new Runner(session, record, lock, mirror, membersOf(record, all, owners), gating);
    session.show?.(() => pictureOf(record, mirror, runner?.why));
    const stop = await runner.run(pausesToPass);
    return conclude(session, stop, record, runner.seats.accounts(), runner.failure);
  } catch (error) {
    session.client.connection.log.error({ err: error }, 'run ended early');
    const common = { id, failure: runner?.failure };
    if (error instanceof LockLost) {
      return result('failed', 'Locked', `This run stopped writing, because ${error.message}.`, {
        ...common,
        next: [command('status', record, session)],
      });
    }
    const next = [command('resume', record, session), command('abort', record, session)];
    return result(
      'failed',
      reasonFor(error),
      `${messageOf(error)}. Release ${id} is unfinished: run \`${next[0]}\` or \`${next[1]}\`.`,
      { ...common, next },
    );
  } finally {
    mirror.close();
  }
}
