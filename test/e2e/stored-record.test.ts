import { readFile } from 'node:fs/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe } from 'vitest';
import { test } from '../support/app.js';

/**
 * Puts back a namespace as a released version left it at a pause. The fixtures must never change: only the
 * namespace and the uids, which the server chooses, are replaced.
 */
async function restoreFixture(app, file, changeRecord = (record) => record) {
  const { items } = JSON.parse(await readFile(new URL(`../fixtures/${file}.json`, import.meta.url), 'utf8'));
  const renamed = new Map([[items[0].metadata.namespace, app.namespace]]);
  const rename = (text) => [...renamed].reduce((result, [from, to]) => result.replaceAll(from, to), text);
  for (const item of items) {
    const object = JSON.parse(rename(JSON.stringify(item)));
    // Paused, it makes no ReplicaSet of its own before the stored ones are there.
    if (object.kind === 'Deployment') object.spec.paused = true;
    if (object.kind === 'ConfigMap')
      object.data['release.json'] = JSON.stringify(changeRecord(JSON.parse(object.data['release.json'])));
    if (object.kind === 'Secret') {
      object.data.chunk = gzipSync(rename(gunzipSync(Buffer.from(object.data.chunk, 'base64')).toString())).toString(
        'base64',
      );
    }
    const group = object.apiVersion === 'v1' ? 'api' : 'apis';
    const created = await app.post(
      `/${group}/${object.apiVersion}/namespaces/${app.namespace}/${object.kind.toLowerCase()}s`,
      object,
    );
    renamed.set(item.metadata.uid, created.metadata.uid);
  }
  if (!items[0].spec.paused) await app.kubectl('rollout', 'resume', 'deployment/web');
}

describe.for(['format-1/canary', 'format-1/blue-green'])('the stored release %s', (file) => {
  test.for([
    ['promote', 'succeeded', { v2: 2 }],
    ['abort', 'aborted', { v1: 2 }],
  ])('takes `%s`', async ([verb, outcome, versions], { app, expect }) => {
    await restoreFixture(app, file);

    const { json } = await app.rollout(verb);

    expect(json).toMatchObject({ outcome, id: 'stored' });
    expect(await app.versions()).toEqual(versions);
    const { marks, objects } = await app.footprint();
    expect(marks).toEqual([]);
    expect(Object.keys(objects)).toEqual(['Deployment/web', 'Service/web']);
    expect(objects['Service/web'].spec.selector).toEqual({ app: 'web' });
  });
});

test('a record of a newer format is refused, and left alone', async ({ app, expect }) => {
  await restoreFixture(app, 'format-1/canary', (record) => ({ ...record, format: 99 }));

  for (const line of ['promote web', 'abort', 'status web', 'rolling web --image lab/web:v3 --replace']) {
    expect((await app.rollout(line, 2)).json).toMatchObject({
      reason: 'NewerRecord',
      message: expect.stringMatching(/format 99.*Upgrade/),
    });
  }

  expect(await app.writes()).toEqual([]);
});
