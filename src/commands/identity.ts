import { hostname, userInfo } from 'node:os';
import type { Session } from '../engine/session.js';
import { quietly } from '../kube/errors.js';

const PATIENCE_MS = 1000;

/** Such as `ana@example.com on laptop`. The name is the one that the cluster knows, or else this machine's. */
export async function whoAmI({ client }: Session): Promise<string> {
  const review = await client
    .call<{ status?: { userInfo?: { username?: string } } }>({
      method: 'POST',
      path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
      signal: AbortSignal.timeout(PATIENCE_MS),
    })
    .catch(() => undefined);
  return `${review?.status?.userInfo?.username ?? quietly(() => userInfo().username) ?? 'someone'} on ${hostname()}`;
}
