import { closeSync, fstatSync, openSync, readSync, statSync } from 'node:fs';

/** The most useful fields of an audit.k8s.io/v1 Event. A watch has two: one at its start, one at its end. */
export interface AuditEntry {
  stage: string;
  verb: string;
  requestURI: string;
  userAgent?: string;
  user: { username: string };
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
  requestReceivedTimestamp: string;
}

/** Follows the log from its present end. Tests ask often and the log grows to many megabytes, so each line is read once. */
export function followAuditLog(file: string) {
  let start = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
  const lines: string[] = [];

  return async (namespace?: string): Promise<AuditEntry[]> => {
    const descriptor = openSync(file, 'r');
    const added = Buffer.allocUnsafe(fstatSync(descriptor).size - start);
    const read = added.subarray(0, readSync(descriptor, added, { position: start }));
    closeSync(descriptor);
    const whole = read.subarray(0, read.lastIndexOf('\n') + 1);
    start += whole.length;
    // Only the first line can be a part of one, if the server was writing it at the start.
    for (const line of whole.toString().split('\n')) if (line.startsWith('{"kind":"Event"')) lines.push(line);
    // Searching a line is much cheaper than parsing it, and most lines belong to other tests.
    const marker = namespace === undefined ? '' : `"namespace":${JSON.stringify(namespace)}`;
    return lines.filter((line) => line.includes(marker)).map((line) => JSON.parse(line));
  };
}
