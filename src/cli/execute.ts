import type { Command } from 'commander';
import type { Log } from '../kube/connection.js';
import { messageOf } from '../kube/errors.js';
import type { ReleaseEvent } from '../release/events.js';
import { type Result, refused, result } from '../release/result.js';
import { inSession, withScope } from '../release/session.js';
import { type Configured, configure, withConfigAdvice } from './configure.js';
import type { Invocation } from './definitions.js';
import { exitCodeOf, SIGNAL_CODES, type Signal } from './exit-codes.js';
import { openLog } from './log.js';
import { printLines, printProgress, printResult } from './report.js';
import { workFor } from './work.js';

/** Runs one command, prints how it went, and returns the exit code. */
export async function execute(typed: Invocation, program: Command): Promise<number> {
  let configured: Configured;
  try {
    configured = await configure(typed, program);
  } catch (error) {
    const ended = refused(error, new AbortController().signal);
    printResult(ended, typed.flags.output === 'json');
    return exitCodeOf(ended);
  }
  printLines(configured.notes);
  return run(configured);
}

async function run(configured: Configured): Promise<number> {
  const { invocation } = configured;
  const { flags, definition } = invocation;
  const print = (ended: Result): void => printResult(withConfigAdvice(ended, configured), flags.output === 'json');
  const interruption = new AbortController();
  let id: string | null = null;
  let signal: Signal | undefined;
  const giveUp = (reason: string, cause: string, code: number): void => {
    const next = id ? [`rollout resume --id ${id}`, `rollout abort --id ${id}`] : [];
    const message = id ? `${cause} Release ${id} is unfinished: run \`${next.join('` or `')}\`.` : cause;
    print(withScope(result('failed', reason, message, { id, next }), flags));
    process.exit(code);
  };
  process.on('uncaughtException', (error) => giveUp('InternalError', `Unexpected error: ${messageOf(error)}.`, 3));
  if (!definition.isReadOnly) {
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
    const work = await workFor(invocation, interruption.signal);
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
    ended = refused(error, interruption.signal);
  }
  print(ended);
  return exitCodeOf(ended, signal);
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
