import type { Log } from '../kube/connection.js';
import { messageOf } from '../kube/errors.js';
import { Refusal } from '../refusal.js';
import type { Flags } from './flags.js';

const ignore = (): void => undefined;

/** Structured logs, a JSON object a line. They hold no headers and no bodies, so no secrets. */
export async function openLog({ logFile, logLevel = logFile ? 'info' : 'silent' }: Flags): Promise<Log> {
  if (logLevel === 'silent') return { debug: ignore, info: ignore, warn: ignore, error: ignore };
  const { default: pino } = await import('pino');
  try {
    const destination = pino.destination({ dest: logFile ?? process.stderr.fd, sync: true });
    // A full disk is no reason to stop a release.
    destination.on('error', ignore);
    return pino<never, false>(
      { level: logLevel, base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime },
      destination,
    );
  } catch (error) {
    throw new Refusal('InvalidOption', `--log-file cannot be written: ${messageOf(error)}.`);
  }
}
