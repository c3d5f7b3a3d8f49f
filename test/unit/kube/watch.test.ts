import { once } from 'node:events';
import { createServer } from 'node:http';
import pino from 'pino';
import { expect, test } from 'vitest';
import { Cache } from '../../../src/kube/cache.js';
import { Client } from '../../../src/kube/client.js';
import { Connection } from '../../../src/kube/connection.js';

test.for([403, 404])(
  'a watch that gets %i is reported and polls, and fails once its lists are refused too',
  { concurrent: true, timeout: 60_000 },
  async (status, { onTestFinished }) => {
    let version = 1;
    let mayList = true;
    const server = createServer(({ url }, response) => {
      if (url.includes('watch=true') || !mayList) return response.writeHead(status).end('{"message":"no"}');
      const metadata = { uid: 'a', name: 'a', resourceVersion: String(version) };
      response.end(JSON.stringify({ metadata, items: [{ metadata }] }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const context = { name: 'test', cluster: { server: `http://127.0.0.1:${server.address().port}` }, user: {} };
    const warnings = [];
    const connection = new Connection(context, pino({ enabled: false }), (text) => warnings.push(text));
    const cache = new Cache(new Client(connection), [{ kind: 'Pod', namespace: 'shop' }]);
    onTestFinished(() => {
      cache[Symbol.dispose]();
      server.close().closeAllConnections();
    });
    const awaitVersion = async (wanted) => {
      while (cache.snapshot().Pod[0].metadata.resourceVersion !== wanted)
        await cache.changed(60_000, new AbortController().signal);
    };
    await cache.start();

    for (version of [2, 3]) await awaitVersion(String(version));
    mayList = false;
    await expect(awaitVersion('4')).rejects.toMatchObject({ status });

    expect(warnings).toEqual([
      'pods in namespace shop cannot be watched, so they are polled: no',
      'pods in namespace shop cannot be read: no',
    ]);
  },
);
