import { webDeployment } from './manifests.js';

export const WATCHING = /watching the new pods/;

/** Deployments that `-l shop=yes` selects. Only `web` has a pod, which gives a release something to watch. */
export const shop = (...names: string[]) =>
  names.map((name) => webDeployment({ name, replicas: name === 'web' ? 1 : 0, metadata: { labels: { shop: 'yes' } } }));

/** Starts a release that goes on until it is signalled. */
export async function startEndless(app, target: string, env = {}, input?: string) {
  const run = app.start(`rolling ${target} --image lab/web:v2 --settle 3m`, env, input);
  await run.said(WATCHING);
  return run;
}

export const locksIn = async (app) => (await app.get('configmaps', '-l', 'kube-rollout/lock')).items;

export async function expectNothingLeft(app, expect) {
  const { items } = await app.get('configmaps,secrets,leases');
  expect(items.map(({ metadata }) => metadata.name).filter((name) => name.startsWith('rollout-'))).toEqual([]);
}
