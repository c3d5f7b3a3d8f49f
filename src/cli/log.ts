import { messageOf } from '../kube/errors.js';
import { type Log, SILENT } from '../kube/log.js';
import { Refusal } from '../refusal.js';
import type { Flags } from './flags.js';

/** Structured logs, a JSON object a line. They hold no headers and no bodies, so no secrets. */
export async function openLog({ logFile, logLevel = logFile ? 'info' : 'silent' }: Flags): Promise<Log> {
  if (logFile === '') throw new Refusal('InvalidOption', '--log-file is empty; is a variable unset?');
  if (logLevel === 'silent') return SILENT;
  const { default: pino } = await import('pino');
  try {
    const destination = pino.destination({ dest: logFile ?? process.stderr.fd, sync: true });
    // A full disk is no reason to stop a release.
    destination.on('error', () => undefined);
    return pino<never, false>(
      { level: logLevel, base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime },
      destination,
    );
  } catch (error) {
    throw new Refusal('InvalidOption', `--log-file cannot be written: ${messageOf(error)}.`);
  }
}
