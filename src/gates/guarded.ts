import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../kube/errors.js';
import { formatDuration } from '../model/duration.js';
import { fail } from '../model/reconcile-context.js';
import { type BeforeContext, type Finding, type Gate, pass } from './gate.js';

/** Holds a plugin's gate to the rules that ours keep by themselves: it ends in time, and silence is no pass. */
export function guarded(gate: Gate): Gate {
  const { before, verify } = gate;
  return {
    ...gate,
    before:
      before &&
      ((options, context) => inTime(async () => (await before.call(gate, options, context)) ?? pass('done'), context)),
    verify: verify && ((options, context) => inTime(async () => verify.call(gate, options, context), context)),
  };
}

async function inTime(
  work: () => Promise<Finding | undefined>,
  { timeoutMs, signal }: BeforeContext,
): Promise<Finding> {
  const over = new AbortController();
  const message = `the gate gave no answer within ${formatDuration(timeoutMs)}`;
  const late = fail({ reason: 'GateTimeout', message, hint: 'If it is only slow, raise --check-timeout.' });
  try {
    const finding = await Promise.race([
      work(),
      sleep(timeoutMs, late, { signal: AbortSignal.any([signal, over.signal]) }),
    ]);
    if (finding?.state === 'passed' || finding?.state === 'failed') return finding;
    throw new Error('it returned neither pass() nor fail()');
  } catch (error) {
    signal.throwIfAborted();
    const detail = messageOf(error);
    return fail({ reason: 'GateBroken', message: 'the gate itself has failed', detail, hint: 'Fix the plugin.' });
  } finally {
    over.abort();
  }
}
