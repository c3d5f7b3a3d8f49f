import { once } from 'node:events';
import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer, type RequestListener } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { test as base, expect } from 'vitest';
import { needsShared, sharedPath } from '../../cluster/third-party.js';
import { configMap, namesOf, read, readText } from './reading.js';

const test = base.extend({
  folderOf: ({ onTestFinished }, use) =>
    use(async (files: Record<string, string>) => {
      const folder = await mkdtemp(join(tmpdir(), 'manifests-'));
      onTestFinished(() => rm(folder, { recursive: true }));
      for (const [name, text] of Object.entries(files)) {
        await mkdir(dirname(join(folder, name)), { recursive: true });
        await writeFile(join(folder, name), text);
      }
      return folder;
    }),
  serve: ({ onTestFinished }, use) =>
    use(async (listener: RequestListener) => {
      const server = createServer(listener).listen(0, '127.0.0.1');
      await once(server, 'listening');
      onTestFinished(() => server.close().closeAllConnections());
      return `127.0.0.1:${server.address().port}`;
    }),
});

test('a directory is read in order, and its subdirectories on request', async ({ folderOf }) => {
  const folder = await folderOf({
    'c.yml': configMap('c'),
    'a.yaml': configMap('a'),
    'b/b.json': configMap('b'),
    'README.md': 'text',
    'rollout.yaml': 'target: web',
  });
  await symlink(folder, join(folder, 'b/loop'));
  const flat = await read([folder]);
  expect(flat).toMatchObject({ faults: [], notes: [expect.stringContaining('rollout.yaml: skipped')] });
  expect(namesOf(flat)).toEqual(['a', 'c']);
  expect(namesOf(await read([folder], { recursive: true }))).toEqual(['a', 'b', 'c']);
});

test('options among manifests are skipped, but a manifest is read whatever its name', async ({ folderOf }) => {
  const folder = await folderOf({
    'rollout.yaml': configMap('a'),
    'rollout-b.yaml': JSON.stringify({ metadata: { name: 'b' }, kind: 'ConfigMap', apiVersion: 'v1' }),
    'rollout.staging.yaml': 'target: web',
    'production.yaml': 'target: web',
  });
  const reading = await read([folder], { config: join(folder, 'production.yaml') });
  expect(reading).toMatchObject({ faults: [], notes: Array(2).fill(expect.stringContaining('skipped')) });
  expect(namesOf(reading)).toEqual(['b', 'a']);
  expect((await read([folder])).faults[0]).toContain('production.yaml:1: apiVersion is missing');
});

test('sources that cannot be read are all named at once', async ({ folderOf }) => {
  const folder = await folderOf({ 'kustomization.yaml': 'resources: []' });
  const stdin = Readable.from([Buffer.from(configMap('a', 'data: {drink: café}'), 'latin1')]);
  expect((await read(['-', '-', '', join(folder, 'none.yaml'), folder], { stdin })).faults).toEqual([
    expect.stringContaining('given twice'),
    'stdin: it is not UTF-8 text; save it as UTF-8',
    '-f: the name is empty; is a variable unset?',
    `${folder}/none.yaml: no such file or directory`,
    expect.stringContaining(`-k ${folder}`),
  ]);
});

test.each(['', '# nothing\n---\n', 'kind: List\nitems: []'])('%j holds no objects', async (text) => {
  expect((await readText(text)).faults).toEqual(['stdin: there are no objects to release']);
});

test('a URL is fetched with its credentials and query, which are never printed', async ({ serve }) => {
  const host = await serve(({ url, headers }, response) => {
    if (url === '/reset?token=hunter2') return response.destroy();
    const allowed = url === '/app.yaml?token=hunter2' && headers.authorization === `Basic ${btoa('me:hunter@2')}`;
    response.writeHead(allowed ? 200 : 404).end(configMap('a'));
  });
  const urls = ['app.yaml', 'none', 'reset'].map((path) => `http://me:hunter%402@${host}/${path}?token=hunter2`);
  const { manifests, faults } = await read([...urls, `http://me:hunter/2@${host}/`]);
  expect(manifests.map(({ place }) => place())).toEqual([`http://${host}/app.yaml:1`]);
  expect(faults).toEqual([
    `http://${host}/none: the server answered 404`,
    `http://${host}/reset: other side closed`,
    'http://…: it is not an http or https URL',
  ]);
});

test('endless input ends at the size limit', async ({ serve }) => {
  function* endless() {
    while (true) yield Buffer.alloc(2 ** 20, '#');
  }
  const host = await serve((_request, response) => Readable.from(endless()).pipe(response));
  const tooLarge = [expect.stringContaining('larger than 64 MB')];
  expect((await read([`http://${host}/`])).faults).toEqual(tooLarge);
  expect((await read(['-'], { stdin: Readable.from(endless()) })).faults).toEqual(tooLarge);
}, 30_000);

test('an interruption ends the wait for a silent source', async ({ serve }) => {
  const interruption = new AbortController();
  const host = await serve(() => interruption.abort(new Error('interrupted')));
  const options = { signal: interruption.signal, stdin: new PassThrough() };
  const results = await Promise.allSettled([read(['-'], options), read([`http://${host}/`], options)]);
  expect(results).toMatchObject(Array(2).fill({ reason: { message: 'interrupted' } }));
});

test('real applications are read without a fault', async ({ task }) => {
  needsShared('manifests')(task.context);
  const { manifests, faults } = await read([sharedPath('manifests')], { recursive: true });
  expect(faults).toEqual([]);
  expect(manifests.length).toBeGreaterThan(50);
});
