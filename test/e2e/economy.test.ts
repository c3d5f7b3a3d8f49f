// What a release spends, in waits and requests. The benchmark has its times.
import { cluster, modelTest, test } from '../support/app.js';
import { webDeployment } from '../support/manifests.js';

const EAGER = { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } };

/** Whether the Deployment was told to stop no old pod, at some time of a rolling update. */
async function holdsOldPods(app, image) {
  const states = await app.statesDuring('deployments', () => app.rollout(`rolling web --image ${image} --settle 0`));
  return states.some(([{ spec }]) => spec.strategy.rollingUpdate.maxUnavailable === 0);
}

test('a rolling update waits for a pull only while some node lacks the image', async ({ app, expect }) => {
  const image = `economy/${app.namespace}:v2`;
  await cluster.publishImage(image);
  await app.deploy({ replicas: 1, spec: EAGER });
  expect(await holdsOldPods(app, image)).toBe(true);

  await app.apply(
    ...cluster.nodes.map((nodeName) => ({
      ...{ apiVersion: 'v1', kind: 'Pod', metadata: { name: `on-${nodeName}` } },
      spec: { nodeName, containers: [{ name: 'app', image }] },
    })),
  );
  const hasImage = async (node) => JSON.stringify(await cluster.api('GET', `/api/v1/nodes/${node}`)).includes(image);
  await app.eventually(() => Promise.all(cluster.nodes.map(hasImage))).not.toContain(false);
  await app.rollout('rolling web --image lab/web:v1 --settle 0');

  expect(await holdsOldPods(app, image)).toBe(false);
});

modelTest('each further Deployment costs seven requests, and an unchanged one no write', async ({ app, expect }) => {
  const deployments = (length, changed, image) =>
    Array.from({ length }, (_, at) =>
      webDeployment({ name: `web-${at}`, replicas: 0, image: at < changed ? image : undefined }),
    );
  await app.release('rolling', deployments(12, 0));
  const earlier = (await app.requests()).length;
  const before = await app.footprint();

  await app.release('rolling', deployments(12, 10, 'lab/web:v2'));

  const requests = (await app.requests()).slice(earlier);
  const about = (name) => requests.filter(({ objectRef }) => `${objectRef.name}-`.startsWith(`${name}-`));
  const answered = ({ responseStatus }) => responseStatus.code < 300;
  const lists = (resource) =>
    requests.filter(({ verb, objectRef }) => verb === 'list' && objectRef.resource === resource);
  for (let at = 0; at < 10; at++)
    expect(
      about(`web-${at}`)
        .filter(({ verb }) => verb !== 'get')
        .filter(answered),
    ).toHaveLength(7);
  expect(about('web-11')).toEqual([]);
  expect(lists('replicasets').length).toBeLessThan(5);
  await app.release('rolling', deployments(12, 0));
  expect(await app.footprint()).toEqual(before);
});
