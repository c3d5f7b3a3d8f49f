import { z } from 'zod';
import { FORWARDING } from '../../kube/permissions.js';
import { formatDuration } from '../../model/duration.js';
import { fail } from '../../model/reconcile-context.js';
import type { Failure } from '../../model/reconciler.js';
import { portOf, requirePort } from '../../services/ports.js';
import { environmentOf } from '../environment.js';
import { checks, defineGate, pass, podAndNode } from '../gate.js';
import { checkPort } from '../shared-options.js';
import type { Ending } from '../shell.js';

/** Runs the team's own test on this machine. Its text may hold a secret, so messages call it by its number. */
export const command = defineGate({
  name: 'check-cmd',
  isLocal: true,
  options: z.object({
    checkCmd: checks({
      value: 'command',
      help: 'run this with sh, with $ROLLOUT_URL forwarded to the new pods (repeatable)',
      secretsIn: (text) => [text],
    }),
    checkPort,
  }),
  faults: ({ checkCmd }) => [checkCmd.length > 0 && process.platform === 'win32' && '--check-cmd needs /bin/sh.'],
  describe: ({ checkCmd }) => checkCmd.map((_, index) => `run ${titleOf(index, checkCmd)}`),
  needs: () => [FORWARDING],
  async prepare({ checkPort }, preparation) {
    if (checkPort.length > 0) requirePort(preparation, checkPort);
    else if (!portOf(preparation.template.spec, preparation.workload.ports, []))
      preparation.warn('its pods declare no port, so the command gets no ROLLOUT_URL; see --check-port');
  },
  async verify({ checkCmd, checkPort }, context) {
    const [{ openRelay }, { runShell }] = await Promise.all([import('../requests/relay.js'), import('../shell.js')]);
    using relay = await openRelay(context, checkPort);
    for (const [index, text] of checkCmd.entries()) {
      const sides = context.sides();
      const hasPort = sides.new.every(({ spec }) => portOf(spec, context.workload.ports, checkPort));
      const variables = {
        ...environmentOf(context, sides),
        ROLLOUT_CONTEXT: context.client.connection.context.name,
        ROLLOUT_URL: hasPort ? `http://127.0.0.1:${relay.port}` : '',
      };
      const ending = await runShell(text, variables, context.timeoutMs, context.signal);
      const failure = failureOf(ending, titleOf(index, checkCmd), context.timeoutMs);
      if (failure) return fail({ ...failure, logs: ending.lines, detail: relay.fault, ...podAndNode(relay.pod) });
      for (const line of ending.lines) context.tell(`│ ${line}`);
    }
    return pass('exit code 0');
  },
});

function failureOf({ code, isTimedOut }: Ending, title: string, timeoutMs: number): Failure | undefined {
  if (isTimedOut) {
    const message = `${title} did not end within ${formatDuration(timeoutMs)}, and was killed`;
    return { reason: 'CommandTimeout', message, hint: 'If it is only slow, raise --check-timeout.' };
  }
  if (code === 0) return undefined;
  const message = `${title} ${typeof code === 'number' ? 'exited with code' : 'was ended by'} ${code}`;
  return { reason: 'CommandFailed', message, hint: 'Fix what its output shows, and release again.' };
}

function titleOf(index: number, all: string[]): string {
  return all.length > 1 ? `command ${index + 1} of --check-cmd` : 'the command of --check-cmd';
}
