import type { Client } from './client.js';

/** The minor versions of Kubernetes 1 that the tests have run on. The hand-over of pods leans on its controllers. */
const TESTED = { oldest: 29, newest: 34 };

/** A warning, if the server says that it is of another version. */
export async function versionWarning(client: Client): Promise<string | undefined> {
  const answer = await client.call<{ gitVersion?: string }>({ path: '/version' }).catch(() => undefined);
  const [version, major, minor] = /^v(\d+)\.(\d+)/.exec(answer?.gitVersion ?? '') ?? [];
  if (!version || (major === '1' && Number(minor) >= TESTED.oldest && Number(minor) <= TESTED.newest)) return undefined;
  return `this cluster runs Kubernetes ${version}, and rollout is tested on 1.${TESTED.oldest} to 1.${TESTED.newest}`;
}
