import type { Log } from '../kube/connection.js';
import { messageOf } from '../kube/errors.js';
import { parseImageChange } from '../manifests/image.js';
import { parseTarget } from '../manifests/target.js';
import { parseOptions } from '../plan/options.js';
import { settings } from '../plan/settings.js';
import type { Strategy } from '../plugin.js';
import { Refusal } from '../refusal.js';
import { abort } from '../release/abort.js';
import type { ReleaseEvent } from '../release/events.js';
import { promote, resume } from '../release/proceed.js';
import { type Result, refused, result } from '../release/result.js';
import { inSession, type Session, withScope } from '../release/session.js';
import { release } from '../release/start.js';
import { status } from '../release/status.js';
import { exitCodeOf, SIGNAL_CODES, type Signal } from './exit-codes.js';
import type { Flags } from './flags.js';
import { openLog } from './log.js';
import type { FollowUp } from './program.js';
import { printLines, printProgress, printResult } from './report.js';

const ID = /^[\w][\w.-]{0,62}$/;
const LONGEST_MESSAGE = 4096;

export interface Invocation {
  action: Strategy | FollowUp;
  target: string[];
  flags: Flags;
}

/** Runs one command, prints how it went, and returns the exit code. */
export async function execute(invocation: Invocation): Promise<number> {
  const { flags, action } = invocation;
  const asJson = flags.output === 'json';
  const interruption = new AbortController();
  let id: string | null = null;
  let signal: Signal | undefined;
  const giveUp = (reason: string, cause: string, code: number): void => {
    const next = id ? [`rollout resume --id ${id}`, `rollout abort --id ${id}`] : [];
    const message = id ? `${cause} Release ${id} is unfinished: run \`${next.join('` or `')}\`.` : cause;
    printResult(withScope(result('failed', reason, message, { id, next }), flags), asJson);
    process.exit(code);
  };
  process.on('uncaughtException', (error) => giveUp('InternalError', `Unexpected error: ${messageOf(error)}.`, 3));
  if (action !== 'status') {
    onSignals(
      (first) => {
        signal = first;
        printLines([`${first}: rolling back. Send SIGINT ${first === 'SIGINT' ? 'again' : 'twice'} to exit at once.`]);
        interruption.abort();
      },
      () => giveUp('Interrupted', 'Interrupted before the rollback had ended.', SIGNAL_CODES.SIGINT),
    );
  }

  let ended: Result;
  try {
    const work = readInvocation(invocation);
    const log: Log = await openLog(flags);
    const emit = (event: ReleaseEvent): void => {
      if (event.type === 'started') id = event.id;
      log.info({ event }, event.type);
      printProgress(event);
    };
    const { kubeconfig, context, namespace } = flags;
    ended = await inSession({ kubeconfig, context, namespace, log, emit, signal: interruption.signal }, work);
    log.info({ outcome: ended.outcome, reason: ended.reason, id: ended.id }, 'ended');
  } catch (error) {
    ended = refused(error);
  }
  printResult(ended, asJson);
  return exitCodeOf(ended, signal);
}

export function reportUsageError(message: string, asJson: boolean): number {
  const ended = result('refused', 'Usage', message, { next: ['rollout --help'] });
  printResult(ended, asJson);
  return exitCodeOf(ended);
}

/** Checks all that needs no cluster, and returns the work that does. */
function readInvocation({ action, target, flags }: Invocation): (session: Session) => Promise<Result> {
  for (const key of ['namespace', 'context', 'kubeconfig', 'id', 'logFile'] as const) {
    // Falling back to a default here could release to the wrong place.
    if (flags[key] === '')
      throw new Refusal('InvalidOption', `--${key.replace('F', '-f')} is empty; is a variable unset?`);
  }
  if (flags.id !== undefined && !ID.test(flags.id)) {
    throw new Refusal('InvalidOption', `--id ${JSON.stringify(flags.id)} is not up to 63 letters, digits and _ . -`);
  }
  if ((flags.message?.length ?? 0) > LONGEST_MESSAGE)
    throw new Refusal('InvalidOption', `--message is longer than ${LONGEST_MESSAGE} characters.`);
  const order = { target: parseTarget(target, flags.selector), id: flags.id, options: flags };
  parseOptions(settings, flags);
  if (typeof action === 'string') return (session) => ({ promote, abort, resume, status })[action](session, order);

  parseOptions(action.options, flags);
  const { image = [], service: services = [], message, replace = false, dryRun = false, allowGitops = false } = flags;
  const changes = image.map(parseImageChange);
  return (session) =>
    release(session, { ...order, strategy: action, changes, services, message, replace, dryRun, allowGitops });
}

/** CI runners follow SIGINT with SIGTERM within seconds, so only a second SIGINT cuts the rollback short. */
function onSignals(rollBack: (signal: Signal) => void, exitNow: () => void): void {
  const received: Signal[] = [];
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.on(signal, () => {
      if (received.length === 0) rollBack(signal);
      else if (signal === 'SIGINT' && received.includes(signal)) exitNow();
      received.push(signal);
    });
  }
  process.on('SIGHUP', () => undefined);
}
