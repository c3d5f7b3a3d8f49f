import type { Client } from './client.js';
import { addressOf } from './objects.js';

const LINES = 10;
const LONGEST_LINE = 500;
/** The rollback waits for the log, since it deletes the pod, but not for long. */
const DEADLINE_MS = 2000;

/** The last lines that a container wrote. Not getting them is no fault. */
export async function lastLogLines(
  client: Client,
  namespace: string,
  { pod, container, logsFrom }: { pod?: string; container?: string; logsFrom?: 'current' | 'previous' },
  lines = LINES,
): Promise<string[] | undefined> {
  if (!pod || !container || !logsFrom) return undefined;
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const read = async (previous: boolean): Promise<string> => {
    const query = { container, tailLines: String(lines), limitBytes: '65536', previous: previous ? 'true' : undefined };
    const text = await client.logs(addressOf('Pod', namespace, pod), query, { signal }).catch(() => '');
    return text.startsWith('unable to retrieve container logs') ? '' : text.trimEnd();
  };
  // The container may be restarting at this very moment, which moves its log from one to the other.
  const current = await read(false);
  const text = logsFrom === 'previous' || !current ? (await read(true)) || current : current;
  return text ? text.split('\n').map((line) => line.slice(0, LONGEST_LINE)) : undefined;
}
