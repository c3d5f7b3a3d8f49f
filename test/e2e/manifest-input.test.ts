import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { cluster, modelTest, test } from '../support/app.js';
import { webService } from '../support/manifests.js';
import { configMap, idle, inNamespace } from '../support/objects.js';
import { temporaryFolder } from '../support/roles.js';

const yaml = (object) => stringify(object, { aliasDuplicateObjects: false });

test('all faults are named at once, each with its file and line, and nothing is written', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.apply(idle(), idle({ name: 'slipped' }));
  const budget = { apiVersion: 'policy/v1beta1', kind: 'PodDisruptionBudget', metadata: { name: 'budget' } };
  const bare = (apiVersion, kind) => yaml({ apiVersion, kind, metadata: { name: 'bare' } });
  const cases = {
    'a-selector': [yaml(idle({ labels: { app: 'other' } })), 'selector:', /immutable; keep the selector/],
    'b-mismatch': [
      yaml(idle({ name: 'b', spec: { selector: { matchLabels: { app: 'x' } } } })),
      '      labels:',
      /does not match the template's labels; give/,
    ],
    'c-space': [
      yaml(idle({ name: 'c' })).replace('    app: c', '    app:nginx'),
      '  labels:',
      /is a space missing after a colon/,
    ],
    'd-indentation': [
      yaml(idle({ name: 'slipped' })).replace(/(?<=\nspec:\n).*/s, (spec) => spec.replace(/^ {2}/gm, '')),
      /^(replicas|selector|template):/,
      /unknown field "(replicas|selector|template)"/,
    ],
    'e-misspelt': [yaml(idle({ name: 'e', container: { imagePulPolicy: 'Never' } })), 'imagePul', /unknown field/],
    'f-label': [yaml(idle({ name: 'f', metadata: { labels: { team: 'a b' } } })), 'team:', /invalid value/],
    'g-version': [yaml(budget), 'apiVersion:', /it serves policy\/v1/],
    'h-pod': [bare('v1', 'Pod'), 'kind:', /a bare Pod cannot be rolled out/],
    'i-replica-set': [bare('apps/v1', 'ReplicaSet'), 'kind:', /a bare ReplicaSet cannot be rolled out/],
    'j-kind': [bare('apps/v1', 'Deploymnt'), 'apiVersion:', /Did you mean "Deployment"/],
    'k-namespace': [yaml(inNamespace('elsewhere', configMap('k', {}))), 'namespace:', /--namespace says/],
    'l-paused': [yaml(idle({ name: 'l', spec: { paused: true } })), 'paused:', /starts no new pods/],
  };
  const folder = await temporaryFolder(onTestFinished);
  await writeFile(join(folder, 'good.yaml'), yaml(configMap('good', {})));
  for (const [name, [text]] of Object.entries(cases)) await writeFile(join(folder, `${name}.yaml`), text);

  const { json } = await app.rollout(['rolling', '-f', folder, '--image', 'only/in-a-faulty-file:2'], 2);

  expect(json.reason).toBe('InvalidManifest');
  const faults = json.message.split('\n').slice(1);
  const found = faults.map((fault) => /([\w-]+)\.yaml:(\d+): (.*)/.exec(fault).slice(1));
  expect([...new Set(found.map(([name]) => name))]).toEqual(Object.keys(cases));
  for (const [name, line, cause] of found) {
    const [text, blamed, expected] = cases[name];
    expect(cause, name).toMatch(expected);
    expect(text.split('\n')[line - 1], name).toMatch(blamed);
  }
  expect(await app.writes()).toEqual([]);
});

test('manifests arrive as kubectl reads them, however they were saved', async ({ app, expect, onTestFinished }) => {
  const folder = await temporaryFolder(onTestFinished);
  await mkdir(join(folder, 'more'));
  const saved = `\uFEFF# Only a comment
---

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web  
  labels: &labels { app: web }
  annotations:
    team: first
    team: "shop
  and checkout
"
spec:
  replicas: 0
  selector: { matchLabels: *labels }
  template:
    metadata:
      labels: { <<: *labels, tier: front }
    spec:
      containers: [{ name: app, image: "lab/web:v1" }]
      volumes: [{ name: settings, configMap: { name: settings, defaultMode: 0644 } }]
---
apiVersion: v1
kind: Pod
metadata: { name: check, annotations: { helm.sh/hook: test } }
`;
  const ingress = [{ from: [{ podSelector: { matchLabels: { app: 'api' } } }] }];
  const policy = {
    ...{ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'web' } },
    spec: { podSelector: {}, ingress },
  };
  await writeFile(join(folder, 'web.yaml'), saved.replaceAll('\n', '\r\n'));
  await writeFile(join(folder, 'more/list.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [policy] }));

  const server = createServer((_, response) =>
    response.end(`\uFEFF${yaml(configMap('settings', {}))}`, 'utf16le'),
  ).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');

  const url = `http://127.0.0.1:${server.address().port}/settings.yaml`;
  const line = ['rolling', '-R', '-f', folder, '-f', '-', '-f', url, '--settle', '0'];
  const { stderr } = await app.rollout(line, 0, {}, yaml(webService()));

  expect(stderr).toContain('created configmap/settings, service/web, networkpolicy/web');
  expect(stderr).toContain('pod/check: skipped, since it is a Helm hook or test');
  expect(stderr).toMatch(/web\.yaml:12: the key "team" is given twice with different values/);
  expect((await app.get('deployment/web')).metadata.annotations.team).toBe('shop and checkout ');
  expect((await app.get('deployment/web')).spec.template).toMatchObject({
    metadata: { labels: { app: 'web', tier: 'front' } },
    spec: { volumes: [{ configMap: { defaultMode: 0o644 } }] },
  });
  const stored = await cluster.api('GET', `/apis/networking.k8s.io/v1/namespaces/${app.namespace}/networkpolicies/web`);
  expect(stored.spec.ingress).toEqual(ingress);
  expect((await app.get('pods,services')).items.map(({ kind }) => kind)).toEqual(['Service']);
});

modelTest("a Service's selector or target port may not change while two versions run", async ({ app, expect }) => {
  await app.apply(idle({ labels: { app: 'web', tier: 'front' } }), webService());
  const web = idle({ labels: { app: 'web', tier: 'front' }, image: 'lab/web:v2' });
  const moved = webService('web', undefined, { ports: [{ port: 80, targetPort: 8080 }] });

  const selector = await app.release('canary --weight 20', [web, webService('web', { tier: 'front' })], 2);
  const port = await app.release('blue-green', [web, moved], 2);

  expect(selector.json.message).toMatch(/service\/web: its selector changes, so the old pods .* lose their traffic/);
  expect(port.json.message).toMatch(/service\/web: its target port changes/);
  expect(await app.writes()).toEqual([]);
  await app.release('rolling --settle 0', [web, moved]);
});
