import { messageOf } from '../kube/errors.js';
import { Mirror } from '../kube/mirror.js';
import { interestsOf } from '../workloads/deployment/interests.js';
import { DeploymentMember } from '../workloads/deployment/member.js';
import type { Subject } from '../workloads/deployment/state.js';
import { command, conclude } from './conclusion.js';
import { type Lock, LockLost } from './lock.js';
import type { ReleaseRecord } from './record.js';
import { type Result, reasonFor, result } from './result.js';
import { Runner } from './runner.js';
import type { Session } from './session.js';

export interface Run {
  lock: Lock;
  record: ReleaseRecord;
  subjects: Subject[];
  pausesToPass?: number;
}

/** Runs a recorded release as far as it goes, and says how that ended. It never throws. */
export async function drive(session: Session, { lock, record, subjects, pausesToPass = 0 }: Run): Promise<Result> {
  const { state } = record;
  const { id, key, settings, strategy } = state;
  const images = Object.fromEntries(state.members.map((member) => [`deployment/${member.name}`, member.images]));
  session.emit({ type: 'started', id, strategy, resumed: state.phase !== 'new', images });
  session.client.connection.patienceMs = settings.timeout;
  const mirror = new Mirror(session.client, interestsOf(subjects, session.namespace, key));
  const members = subjects.map(
    (subject) => new DeploymentMember(subject, { id, key, settings, record: record.reference }),
  );
  const runner = new Runner(session, record, lock, mirror, members);
  try {
    await mirror.start();
    const stop = await runner.run(pausesToPass);
    return conclude(stop, state, runner.summaries(), runner.failure);
  } catch (error) {
    session.client.connection.log.error({ err: error }, 'run ended early');
    const common = { id, failure: runner.failure };
    if (error instanceof LockLost) {
      return result('failed', 'Locked', `This run stopped writing, because ${error.message}.`, {
        ...common,
        next: [command('status', state)],
      });
    }
    const next = [command('resume', state), command('abort', state)];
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
