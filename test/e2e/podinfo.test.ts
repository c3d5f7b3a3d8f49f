import { join } from 'node:path';
import { beforeEach, describe } from 'vitest';
import { run } from '../cluster/run.js';
import { needsShared } from '../cluster/third-party.js';
import { cluster, deleteAfter, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';
import { guardHasGone, publishNode } from '../support/guard.js';
import { AWKWARD } from '../support/manifests.js';
import { fitToStandIns, objectsIn, PODINFO, volumeFor } from '../support/public-manifests.js';

const CHART = join(PODINFO, 'chart');

const SOURCES = {
  'kustomize overlay': {
    async render(namespace: string) {
      const text = await run(['kubectl', 'kustomize', join(PODINFO, 'kustomize/overlays/production')], cluster.env);
      return text.replace(/(?<=^ {2}name(space)?: )production$/gm, namespace);
    },
    claim: 'database-primary',
    ports: { frontend: 80, backend: 9898, 'database-replica': 3306 },
  },
  'rendered chart': {
    render: (namespace: string) =>
      run(['helm', 'template', 'shop', CHART, '-n', namespace, '-f', join(CHART, 'values-prod.yaml')], cluster.env),
    ports: { 'shop-podinfo': 9898 },
  },
};

/** The manifests with a stand-in of this tag for podinfo, and one that never changes for Redis. */
function atTag(text: string, tag: string) {
  const items = objectsIn(text);
  for (const { kind, spec } of items) {
    if (kind === 'CronJob') spec.suspend = true;
    if (kind === 'HorizontalPodAutoscaler') spec.minReplicas = 1;
    const pod = (spec?.jobTemplate?.spec ?? spec)?.template?.spec;
    if (!pod) continue;
    fitToStandIns(pod);
    for (const container of [...(pod.initContainers ?? []), ...pod.containers]) {
      const ports = container.ports?.map(({ containerPort }) => containerPort) ?? [];
      container.image = container.image.includes('podinfo') ? `lab/web:${tag}` : 'docker.io/lab/web:v1';
      container.env = [...(container.env ?? []), { name: 'PORT', value: ports.join(' ') }];
    }
  }
  return items;
}

describe('podinfo in ../shared/podinfo', () => {
  beforeEach(needsShared('podinfo'));

  test.for(['rendered chart', 'kustomize overlay'])(
    'its %s goes through a canary, a blue/green and a failed pull, and loses no request',
    { timeout: 480_000 },
    async (source, { app, expect, onTestFinished }) => {
      const { namespace } = app;
      const { render, claim, ports } = SOURCES[source];
      const text = await render(namespace);
      if (claim) {
        deleteAfter(onTestFinished, `/api/v1/persistentvolumes/${namespace}`);
        await app.post('/api/v1/persistentvolumes', volumeFor(namespace, claim));
      }
      const podinfoPods = async () => (await app.pods('')).filter(({ image }) => image.startsWith('lab/'));
      const tags = async () => [...new Set((await podinfoPods()).map(({ image }) => image.split(':')[1]))].sort();
      await app.release('rolling --settle 0', atTag(text, 'v1'));
      const clients = await Promise.all(
        Object.entries(ports).map(([service, port]) => app.traffic({ service, port, rate: 10 })),
      );

      const canary = await app.release(`canary --weight 20 ${QUICK}`, atTag(text, 'v2'));
      expect(canary.json.outcome).toBe('paused');
      expect(await tags()).toEqual(['v1', 'v2']);
      await app.rollout(`promote --id ${canary.json.id}`);
      expect(await tags()).toEqual(['v2']);

      await app.release(`blue-green --hold 1 ${QUICK}`, atTag(text, 'v3'));
      expect(await tags()).toEqual(['v3']);

      const [before, pods] = [await app.footprint(), await podinfoPods()];
      const { json } = await app.release(`blue-green ${QUICK}`, atTag(text, 'typo'), 1);
      expect(json).toMatchObject({ reason: 'ImagePullFailed', restored: true });
      expect(await podinfoPods()).toEqual(expect.arrayContaining(pods));
      expect(await tags()).toEqual(['v3']);
      expect(await app.footprint()).toEqual({ ...before, marks: [] });

      for (const service of Object.keys(ports)) {
        const { metadata } = await app.get('deployment', service);
        expect(metadata.annotations['kubernetes.io/change-cause']).toContain(AWKWARD);
      }
      for (const client of clients)
        expect(Object.keys((await app.expectNoLoss(client)).versions).sort()).toEqual(['v1', 'v2', 'v3']);
    },
  );

  further(test)('a guard takes its chart through a canary as an app, and loses no request', async ({ app, expect }) => {
    const [text] = await Promise.all([SOURCES['rendered chart'].render(app.namespace), publishNode(cluster)]);
    await app.release('rolling --app shop --settle 0', atTag(text, 'v1'));
    const client = await app.traffic({ service: 'shop-podinfo', port: 9898, rate: 10 });

    await app.release(`canary --app shop --steps 50:5,pause --check-http / --detach ${QUICK}`, atTag(text, 'v2'));
    await app.eventually(async () => (await app.rollout('status --app shop')).json.outcome).toBe('paused');
    await app.rollout('promote --app shop');

    expect((await guardHasGone(app, 'deployment/shop-podinfo')).outcome).toBe('succeeded');
    expect(Object.keys((await app.expectNoLoss(client)).versions).sort()).toEqual(['v1', 'v2']);
  });
});
