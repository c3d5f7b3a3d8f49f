import { createReadStream } from 'node:fs';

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

export async function readAuditLog(file: string, namespace?: string): Promise<AuditEntry[]> {
  // Searching a line is much cheaper than parsing it, and most lines belong to other tests.
  const marker = namespace === undefined ? '' : `"namespace":${JSON.stringify(namespace)}`;
  const entries: AuditEntry[] = [];
  let unfinishedLine = '';
  for await (const chunk of createReadStream(file, 'utf8')) {
    const lines = `${unfinishedLine}${chunk}`.split('\n');
    unfinishedLine = lines.pop() ?? '';
    entries.push(...lines.filter((line) => line.includes(marker)).map((line) => JSON.parse(line)));
  }
  return entries;
}
