import { isDone, type Result } from '../model/result.js';

export const SIGNAL_CODES = { SIGINT: 130, SIGTERM: 143 } as const;
export type Signal = keyof typeof SIGNAL_CODES;

export const EXIT_CODES_HELP = `Exit codes:
  0         done as asked
  1         the release failed, and the earlier state is back
  2         refused; nothing was changed
  3         failed and not restored; the message gives the command to run
  4         another run holds this workload
  130, 143  interrupted; the rollback began`;

export function exitCodeOf(ended: Result, signal?: Signal): number {
  const { outcome, reason, restored } = ended;
  if (signal && (!isDone(ended) || reason === 'Interrupted')) return SIGNAL_CODES[signal];
  if (reason === 'Locked') return 4;
  if (outcome === 'refused') return 2;
  if (reason === 'Unhealthy') return 1;
  if (isDone(ended)) return 0;
  if (!restored) return 3;
  // Only for the command that asked for it is an abort a success.
  return outcome === 'failed' || reason === 'AbortedByOthers' || reason === 'Expired' ? 1 : 0;
}
