import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import type { Registry } from '../commands/registry.js';
import { run } from '../commands/run.js';
import { withScope } from '../engine/suggestions.js';
import { messageOf } from '../kube/errors.js';
import type { ReleaseEvent } from '../model/events.js';
import { type Result, refused, result } from '../model/result.js';
import { type Configured, configure, withConfigAdvice } from './configure.js';
import type { Invocation } from './definitions.js';
import { exitCodeOf, SIGNAL_CODES, type Signal } from './exit-codes.js';
import { openLog } from './log.js';
import { printLines } from './output/text.js';
import { Reporters } from './reporters.js';

/** Runs one command, tells how it went, and returns the exit code. */
export async function execute(typed: Invocation, program: Command, registry: Registry): Promise<number> {
  // V8 otherwise lets the heap grow up to fourfold between collections, and large manifests make much garbage.
  setFlagsFromString('--heap-growing-percent=30');
  let configured: Configured;
  try {
    configured = await configure(typed, program, registry.strategies);
  } catch (error) {
    const ended = refused(error, new AbortController().signal);
    await new Reporters(typed).end(ended);
    return exitCodeOf(ended);
  }
  printLines(configured.notes);
  return runConfigured(configured, registry);
}

async function runConfigured(configured: Configured, registry: Registry): Promise<number> {
  const { invocation } = configured;
  const { flags, words, definition } = invocation;
  const reporters = new Reporters(invocation);
  const interruption = new AbortController();
  let id: string | null = null;
  let signal: Signal | undefined;
  const giveUp = (reason: string, cause: string, code: number): void => {
    const next = id ? [`rollout resume --id ${id}`, `rollout abort --id ${id}`] : [];
    const message = id ? `${cause} Release ${id} is unfinished: run \`${next.join('` or `')}\`.` : cause;
    void reporters.end(withConfigAdvice(withScope(result('failed', reason, message, { id, next }), flags), configured));
    process.exit(code);
  };
  process.on('uncaughtException', (error) => giveUp('InternalError', `Unexpected error: ${messageOf(error)}.`, 3));
  if (!definition.isReadOnly) {
    onSignals(
      (first) => {
        signal = first;
        reporters.warn(
          `${first}: ${definition.onSignal ?? 'rolling back'}. Send SIGINT ${first === 'SIGINT' ? 'again' : 'twice'} to exit at once.`,
        );
        interruption.abort();
      },
      () => giveUp('Interrupted', 'Interrupted before the rollback had ended.', SIGNAL_CODES.SIGINT),
    );
  }

  let ended: Result;
  try {
    reporters.addAskedFor(invocation);
    const log = await openLog(flags);
    const emit = (event: ReleaseEvent): void => {
      if (event.type === 'started') id = event.id;
      if (event.type !== 'planned') log.info({ event }, event.type);
      reporters.emit(event);
    };
    const listeners = { log, emit, show: reporters.show, signal: interruption.signal };
    ended = await run({ name: definition.name, words, options: flags }, registry, listeners);
    log.info({ outcome: ended.outcome, reason: ended.reason, id: ended.id }, 'ended');
  } catch (error) {
    ended = refused(error, interruption.signal);
  }
  await reporters.end(withConfigAdvice(ended, configured));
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
