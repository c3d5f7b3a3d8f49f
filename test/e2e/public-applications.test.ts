import { join } from 'node:path';
import { beforeEach, describe } from 'vitest';
import { needsShared } from '../cluster/third-party.js';
import { deleteAfter, modelTest, rolloutAnywhere, test } from '../support/app.js';
import { further } from '../support/further.js';
import { configMap, inNamespace, namespaceNamed, secret } from '../support/objects.js';
import { atVersion, PUBLIC_MANIFESTS, podSpecsOf, standInFor, volumeFor } from '../support/public-manifests.js';

const FAST = '--settle 0 --drain 0';
const original = (name) => ['-f', join(PUBLIC_MANIFESTS, name)];

describe('the applications in ../shared/manifests', () => {
  beforeEach(needsShared('manifests'));

  test.for([
    ['microservices-demo', 'blue-green', 12],
    ['podinfo', 'rolling', 1],
    ['guestbook', 'rolling', 3],
  ])('%s passes a dry run as it is', async ([name, strategy, workloads], { app, expect }) => {
    const { json } = await app.rollout([strategy, '--dry-run', ...original(name)]);
    expect(json.workloads).toHaveLength(workloads);
  });

  modelTest(
    'microservices-demo installs, moves by blue/green, and with one bad image is put back whole',
    async ({ app, expect }) => {
      const first = await standInFor(app, 'microservices-demo');
      await app.release(`blue-green ${FAST}`, first);

      const second = await atVersion(app, first, 'v2');
      const { stderr } = await app.release(`blue-green --hold 0 ${FAST}`, second);
      expect(stderr).toContain('deployment/loadgenerator: no Service selects its pods, so it gets a rolling update');
      expect(await app.versions('app')).toEqual({ v2: 12 });
      const [before, pods] = [await app.footprint(), await app.pods('app')];
      expect(before.marks).toEqual([]);

      const broken = structuredClone(first);
      podSpecsOf(broken).at(-1).containers[0].image += '-typo';
      const { json } = await app.release(`blue-green ${FAST}`, broken, 1);
      expect(json).toMatchObject({ reason: 'ImagePullFailed', restored: true });
      expect(await app.pods('app')).toEqual(pods);
      expect(await app.footprint()).toEqual(before);
    },
  );

  modelTest('podinfo, whose replicas are left to an autoscaler, moves by canary', async ({ app, expect }) => {
    const first = await standInFor(app, 'podinfo');
    await app.release('rolling --settle 0', first);
    await app.eventually(() => app.versions('app')).toEqual({ '6.14.1': 2 });

    await app.release(`canary --steps 50 --interval 0 ${FAST}`, await atVersion(app, first, 'v2'));

    expect(await app.versions('app')).toEqual({ v2: 2 });
  });

  modelTest('guestbook takes a new frontend, and keeps its other pods and its node port', async ({ app, expect }) => {
    const first = await standInFor(app, 'guestbook');
    await app.release('recreate --settle 0', first);
    const [redis, { spec }] = [await app.pods('app=redis'), await app.get('service/frontend')];
    const [{ containers }] = podSpecsOf(await atVersion(app, first.slice(-1), 'v2'));

    await app.release(`blue-green --image ${containers[0].image} --hold 0 ${FAST}`, first);

    expect(await app.versions('app=guestbook')).toEqual({ v2: 1 });
    expect(await app.pods('app=redis')).toEqual(redis);
    expect((await app.get('service/frontend')).spec).toEqual(spec);
  });

  further(test)('contour goes to the namespace that it names, with its DaemonSet', async ({ app, expect }) => {
    const line = ['rolling', '--dry-run', ...original('contour')].join(' ');
    const rehearsal = await rolloutAnywhere(expect, line, [namespaceNamed('projectcontour')]);
    expect(rehearsal.json.workloads.map(({ namespace }) => namespace)).toEqual(['projectcontour', 'projectcontour']);
    const first = [
      ...(await standInFor(app, 'contour')),
      ...['contour', 'envoy'].flatMap((name) => [
        { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } },
        secret(`${name}cert`, {}),
      ]),
      configMap('contour', { 'contour.yaml': '' }),
    ].map((item) => inNamespace(app.namespace, item));
    await rolloutAnywhere(expect, 'rolling --settle 0', first);

    await rolloutAnywhere(expect, `blue-green --hold 0 ${FAST}`, await atVersion(app, first, 'v2'));

    expect(await app.versions('app')).toEqual({ v2: 3 });
    expect((await app.footprint()).marks).toEqual([]);
  });

  further(test)(
    'cockroachdb is refused for its old API version, and released once that is mended',
    async ({ app, expect, onTestFinished }) => {
      const { json } = await app.rollout(['rolling', ...original('cockroachdb')], 2);
      expect(json.message).toMatch(/statefulset\.yaml:\d+: poddisruptionbudget.* it serves policy\/v1$/);
      const { namespace } = app;
      deleteAfter(onTestFinished, `/api/v1/persistentvolumes/${namespace}`);
      const first = [volumeFor(namespace, 'datadir-cockroachdb-0'), ...(await standInFor(app, 'cockroachdb'))];
      first.find(({ kind }) => kind === 'PodDisruptionBudget').apiVersion = 'policy/v1';
      await app.release('rolling --settle 0', first);

      const second = await app.release('rolling --settle 0', await atVersion(app, first, 'v2'));

      expect(second.json.objects).toEqual([]);
      expect(await app.versions('app')).toEqual({ v2: 1 });
    },
  );
});
