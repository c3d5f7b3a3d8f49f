import { setTimeout as sleep } from 'node:timers/promises';
import type { TestCluster } from '../test/cluster/index.js';

/** An audit entry follows its response by a moment. */
const AUDIT_LAG_MS = 1500;

const isCounted = ({ userAgent, verb, stage, objectRef }) =>
  userAgent === 'kube-rollout' &&
  (verb !== 'watch' || stage === 'ResponseStarted') &&
  !(verb === 'update' && (objectRef.resource === 'leases' || objectRef.name.startsWith('rollout-lock-')));

/** Adds to the outcome the requests that `rollout` made meanwhile, but for its lock's renewals. */
export async function withRequests<T>(cluster: TestCluster, run: () => Promise<T>) {
  const earlier = (await cluster.auditLog()).length;
  const outcome = await run();
  await sleep(AUDIT_LAG_MS);
  return { ...outcome, requests: (await cluster.auditLog()).slice(earlier).filter(isCounted) };
}

export const isWrite = ({ verb, requestURI }) =>
  ['create', 'update', 'patch', 'delete'].includes(verb) && !requestURI.includes('dryRun');
