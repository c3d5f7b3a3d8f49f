import { once } from 'node:events';
import { createServer } from 'node:http';
import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { Cache, objectsOf } from '../../../src/kube/cache.js';
import { Client } from '../../../src/kube/client.js';
import { Connection } from '../../../src/kube/connection.js';
import { referenceTo } from '../../../src/kube/objects.js';

const KNATIVE = { apiVersion: 'serving.knative.dev/v1', plural: 'services' };
const ISSUERS = { apiVersion: 'cert-manager.io/v1', plural: 'clusterissuers', isClusterWide: true };
const metadata = (uid, version, namespace = 'shop') => ({ uid, name: uid, namespace, resourceVersion: `${version}` });
const uids = (objects) => objects.map((object) => object.metadata.uid);

/** A started cache in front of a server that has these lists, by path. `send` puts an event on a path's watch. */
async function cacheOf({ onTestFinished }, watchSpecs, lists) {
  const streams = new Map();
  const server = createServer(({ url }, response) => {
    const [path, query] = url.split('?');
    if (query?.includes('watch=true')) streams.set(path, response);
    else response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: lists[path] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const context = { name: 'test', cluster: { server: `http://127.0.0.1:${server.address().port}` }, user: {} };
  const cache = new Cache(new Client(new Connection(context, pino({ enabled: false }), () => {})), watchSpecs);
  onTestFinished(() => {
    cache[Symbol.dispose]();
    server.close().closeAllConnections();
  });
  await cache.start();
  await expect.poll(() => streams.size, { timeout: 4000 }).toBe(watchSpecs.length);
  const send = (path, type, object) => {
    cache.snapshot();
    streams.get(path).write(`${JSON.stringify({ type, object })}\n`);
    return cache.changed(60_000, new AbortController().signal);
  };
  return { cache, send };
}

test('two groups that each have a kind of one name are kept apart', async (context) => {
  const knative = '/apis/serving.knative.dev/v1/namespaces/shop/services';
  const { cache, send } = await cacheOf(
    context,
    [
      { kind: 'Service', namespace: 'shop' },
      { kind: 'Service', resource: KNATIVE, namespace: 'shop' },
    ],
    {
      '/api/v1/namespaces/shop/services': [{ metadata: metadata('core', 1) }],
      [knative]: [{ metadata: metadata('listed', 1) }],
    },
  );
  const custom = { apiVersion: KNATIVE.apiVersion, kind: 'Service' };

  await send(knative, 'ADDED', { ...custom, metadata: metadata('watched', 2) });
  cache.learn({ ...custom, metadata: metadata('written', 3) });

  const found = objectsOf(cache.snapshot('shop'), KNATIVE, 'Service');
  expect(uids(cache.snapshot('shop').Service)).toEqual(['core']);
  expect(uids(found)).toEqual(['listed', 'watched', 'written']);
  expect(referenceTo(found[0])).toEqual({ ...custom, name: 'listed', uid: 'listed' });
});

test('a cluster-wide resource is watched outside any namespace', async (context) => {
  const { cache } = await cacheOf(context, [{ kind: 'ClusterIssuer', resource: ISSUERS, namespace: 'shop' }], {
    '/apis/cert-manager.io/v1/clusterissuers': [{ metadata: metadata('listed', 1, null) }],
  });

  cache.learn({ apiVersion: ISSUERS.apiVersion, kind: 'ClusterIssuer', metadata: metadata('written', 2, null) });

  expect(uids(objectsOf(cache.snapshot('shop'), ISSUERS, 'ClusterIssuer'))).toEqual(['listed', 'written']);
});

test('late news does not bring a deleted object back, and a day of deletions is not kept', async (context) => {
  const pods = '/api/v1/namespaces/shop/pods';
  const { cache, send } = await cacheOf(context, [{ kind: 'Pod', namespace: 'shop' }], { [pods]: [] });
  const pod = (uid, version) => ({ apiVersion: 'v1', kind: 'Pod', metadata: metadata(uid, version) });
  vi.useFakeTimers({ toFake: ['performance'] });
  context.onTestFinished(() => vi.useRealTimers());

  for (let minute = 1; minute <= 24 * 60; minute++) {
    const written = pod(`pod-${minute}`, 2 * minute);
    cache.learn(written);
    if (minute % 2) cache.forget(written);
    else await send(pods, 'DELETED', pod(`pod-${minute}`, 2 * minute + 1));
    vi.advanceTimersByTime(60_000);
    cache.learn(written);
  }

  expect(cache.snapshot().Pod).toBeUndefined();
  expect(cache.watches[0].tombstones.size).toBe(10);
});
