import { expect, test } from 'vitest';
import { configMap, namesOf, readText, WEB } from './reading.js';

test.each([
  ['apiVersion: apps/v1\n', '', /^stdin:1: deployment\/web: apiVersion is missing$/],
  ['apps/v1', '../v1', /^stdin:1: .*apiVersion must be like/],
  ['kind: Deployment', 'kind: [a]', /^stdin:2: kind must be text, not a list$/],
  ['  name: web\n  labels:\n    app: web', 'name: web', /^stdin:3: metadata.name is missing; check the indentation$/],
  ['name: web', 'name: 123', /^stdin:4: metadata.name must be text, not a number; put it in quotes$/],
  ['name: web', 'generateName: web-', /^stdin:4: generateName/],
  ['name: web', 'name: a/b', /^stdin:4: .*metadata.name may not/],
  ['name: web', 'name: ..', /^stdin:4: .*metadata.name may not/],
  ['app: web', 'app:nginx', /^stdin:5: .*metadata.labels must be a map, not text; is a space missing after a colon\?$/],
  ['app: web', 'app: 1.0', /^stdin:6: .*labels.app must be text, not a number; put it in quotes$/],
  ['app: web', 'app: my web', /^stdin:6: .*labels.app has an invalid value/],
  ['app: web', 'a/b/c: web', /^stdin:6: .*labels\[a\/b\/c\] is not a valid key/],
  ['labels:\n    app: web', 'annotations:\n    a.b/c: true', /^stdin:6: .*annotations\[a.b\/c\] must be text/],
  ['web # pods', 'api', /^stdin:13: .*the selector does not match the template's labels/],
  ['app: web # pods', 'app:web', /^stdin:13: .*space missing/],
  ['web:v1', 'Web:v1', /^stdin:18: .*"lab\/Web:v1" is not an image reference: .*lower case$/],
  ['lab/web', 'me:hunter2@host/web', /^stdin:18: .*"\*\*\*@host\/web:v1" is not/],
  ['- name', '  name', /^stdin:16: .*containers must be a list, not a map/],
  ['Deployment', 'ReplicaSet', /^stdin:2: replicaset\/web: a bare ReplicaSet cannot be rolled out/],
  ['apps/v1\nkind: Deployment', 'v1\nkind: Pod', /^stdin:2: pod\/web: a bare Pod/],
])('%j written as %j is refused', async (right, wrong, fault) => {
  expect(await readText(WEB.replace(right, wrong))).toMatchObject({
    manifests: [],
    faults: [expect.stringMatching(fault)],
  });
});

test.each([
  ['name: web', 'name: system:web'],
  ['labels:\n    app: web', 'labels:'],
  ['matchLabels:\n      app: web', 'matchExpressions: [{key: app, operator: Exists}]'],
  ['apps/v1\nkind: Deployment', 'example.com/v1\nkind: Pod'],
  ['apps/v1\nkind: Deployment', 'example.com/v1\nkind: AllowList\nitems: [a]'],
])('%j written as %j passes', async (usual, other) => {
  expect(await readText(WEB.replace(usual, other))).toMatchObject({ manifests: [{}], faults: [] });
});

test("all of a Secret's faults are told at once, without its values", async () => {
  const fields = 'data:\n  a: hunter2!\n  b: |\n    aHVu\n    dGVy\nstringData:\n  pin: 4711';
  expect((await readText(configMap('db', fields).replace('ConfigMap', 'Secret'))).faults).toEqual([
    'stdin:10: secret/db: stringData.pin must be text, not a number; put it in quotes',
    'stdin:5: secret/db: data.a is not base64; plain text goes in stringData',
  ]);
});

test("Helm's hooks and tests are skipped with a note, even a bare Pod", async () => {
  const hook = 'apiVersion: v1\nkind: Pod\nmetadata: {name: probe, annotations: {helm.sh/hook: test}}';
  const reading = await readText(`${hook}\n---\n${WEB}`);
  expect(reading).toMatchObject({ faults: [], notes: [expect.stringMatching(/^stdin:1: pod\/probe: skipped/)] });
  expect(namesOf(reading)).toEqual(['web']);
});
