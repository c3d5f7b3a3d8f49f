import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { cp, readdir, readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster, deleteAfter, NO_WAITS, test } from '../support/app.js';
import { revisionsOf } from '../support/apps.js';
import { certificate } from '../support/certificates.js';
import { helmUser, SHOP_CHART, scratchFolder } from '../support/charts.js';
import { startCommand } from '../support/command.js';
import { andFurther, further } from '../support/further.js';
import { writeChart } from '../support/helm.js';
import { AWKWARD } from '../support/manifests.js';

const IDLE = { replicas: 0 };

test.for(andFurther([4], [3]))(
  'under Helm %s a chart comes from a repository, with values from everywhere',
  async (major, { app, expect, onTestFinished }) => {
    const folder = await scratchFolder(onTestFinished);
    const homes = { HELM_CACHE_HOME: folder, HELM_CONFIG_HOME: folder, TMPDIR: await scratchFolder(onTestFinished) };
    const { helm, env } = helmUser(app, major);
    const local = (...args: string[]) => run(['helm', ...args], { ...cluster.env, ...env, ...homes });
    const server = createServer(async ({ url }, response) => response.end(await readFile(join(folder, url))));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    for (const version of ['1.10.0', '2.0.0']) await local('package', SHOP_CHART, '--version', version, '-d', folder);
    await local('repo', 'index', folder);
    await local('repo', 'add', 'team', `http://127.0.0.1:${server.address().port}`);
    const [file, note] = [join(folder, 'a, "b" $(c).yaml'), join(folder, 'note')];
    await writeFile(file, '\ufeffreplicas: 0\r\nsettings:\r\n  FILE: one\r\n  PIPE: lost\r\n');
    await writeFile(note, AWKWARD);

    const flags = [
      ...['--chart', 'team/shop', '--chart-version', '1.10.0', '--values', file, '--values', '-'],
      ...[
        '--set',
        'settings.SET=a\\,b,tag=v2',
        '--set-string',
        'settings.TEXT=007',
        '--set-file',
        `settings.NOTE=${note}`,
      ],
      ...['--set-literal', `settings.LITERAL=${AWKWARD},x=y`, '--set-json', 'container={"misplaced":true}'],
    ];
    const elsewhere = { HELM_KUBECONTEXT: 'another', HELM_NAMESPACE: 'another' };
    const { stderr } = await app.rollout(
      ['rolling', '--app', 'shop', ...flags],
      0,
      { ...env, ...homes, ...elsewhere },
      'settings: {PIPE: two}',
    );

    expect((await app.get('configmap/settings')).data).toEqual({
      ...{ GREETING: 'hello', FILE: 'one', PIPE: 'two', SET: 'a,b', TEXT: '007' },
      ...{ NOTE: AWKWARD, LITERAL: `${AWKWARD},x=y` },
    });
    expect(stderr).toContain('the cluster knows no field spec.template.spec.containers[0].misplaced');
    expect(JSON.parse(await helm('list -o json'))).toMatchObject([{ chart: 'shop-1.10.0', status: 'deployed' }]);
    expect(await readdir(homes.TMPDIR), 'no file of values is left').toEqual([]);
  },
);

further(test).for([4, 3])(
  'under Helm %s a chart comes from an OCI registry',
  async (major, { app, expect, onTestFinished, skip }) => {
    skip(!existsSync('/usr/bin/docker-registry'), "it needs Debian's docker-registry, which the lab installs");
    const folder = await scratchFolder(onTestFinished);
    const { file, keyFile } = await certificate(folder, 'registry');
    const http = { addr: '127.0.0.1:0', tls: { certificate: file, key: keyFile } };
    const config = join(folder, 'registry.yaml');
    await writeFile(config, JSON.stringify({ version: 0.1, storage: { inmemory: {} }, http }));
    const registry = spawn('docker-registry', ['serve', config], { stdio: ['ignore', 'ignore', 'pipe'] });
    onTestFinished(() => void registry.kill());
    let log = '';
    registry.stderr.on('data', (more) => {
      log += more;
    });
    await app.eventually(() => log).toContain('listening on');
    const charts = `oci://${/listening on ([\d.:]+)/.exec(log)[1]}/charts`;
    const { helm, env } = helmUser(app, major);
    const variables = { ...env, SSL_CERT_FILE: file, HELM_CACHE_HOME: folder, HELM_CONFIG_HOME: folder };
    const local = (...args: string[]) => run(['helm', ...args], { ...cluster.env, ...variables });
    for (const version of ['1.0.0', '2.0.0']) {
      await local('package', SHOP_CHART, '--version', version, '-d', folder);
      await local('push', join(folder, `shop-${version}.tgz`), charts);
    }

    for (const [flag, chart] of [
      [' --chart-version 1.0.0', 'shop-1.0.0'],
      ['', 'shop-2.0.0'],
    ]) {
      await app.rollout(`rolling --app shop --chart ${charts}/shop --set replicas=0${flag}`, 0, variables);
      expect(JSON.parse(await helm('list -o json'))).toMatchObject([{ chart, status: 'deployed' }]);
    }
  },
);

test.for(andFurther([3], [4]))(
  'under Helm %s a first install creates its namespace and definitions',
  async (major, { app, expect, onTestFinished }) => {
    const { namespace: name } = app;
    const folder = await scratchFolder(onTestFinished);
    const [chart, namespace, definition] = [join(folder, 'deploy/chart'), `${name}-new`, `widgets.${name}.example.com`];
    await cp(SHOP_CHART, chart, { recursive: true });
    await cp(join(chart, 'crds'), join(chart, 'charts/worker/crds'), { recursive: true });
    const groups = {
      'crds/widgets.yaml': name,
      'templates/others.yaml': name,
      'charts/worker/crds/widgets.yaml': `${name}.off`,
    };
    for (const [file, group] of Object.entries(groups))
      await writeFile(
        join(chart, file),
        (await readFile(join(chart, file), 'utf8')).replaceAll('charts.example', `${group}.example`),
      );
    await writeFile(join(folder, 'deploy/prod.yaml'), 'replicas: 0\nwidget: {size: 3}\n');
    await writeFile(
      join(folder, 'deploy/rollout.yaml'),
      `app: shop\nchart: ./chart\nvalues: prod.yaml\nnamespace: ${namespace}\n`,
    );
    deleteAfter(onTestFinished, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${definition}`);
    deleteAfter(onTestFinished, `/api/v1/namespaces/${namespace}`);

    const args = ['rolling', '--config', 'deploy/rollout.yaml', '--create-namespace', '--settle', '0'];
    const { code, stderr } = await startCommand(args, { ...cluster.env, ...helmUser(app, major).env }, '', folder)
      .ended;

    expect(code, stderr).toBe(0);
    const widget = await cluster.api('GET', `/apis/${name}.example.com/v1/namespaces/${namespace}/widgets/widget`);
    expect(widget.spec).toEqual({ size: 3 });
    const { items } = await cluster.api('GET', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions');
    const created = items.filter(({ metadata }) => metadata.name.includes(name));
    expect(created.map(({ metadata }) => [metadata.name, metadata.annotations])).toEqual([[definition, undefined]]);
  },
);

test('values are in no output, log, report or ConfigMap', async ({ app, expect, onTestFinished }) => {
  const folder = await scratchFolder(onTestFinished);
  const [log, report] = [join(folder, 'log'), join(folder, 'report.md')];
  const flags = `--log-level debug --log-file ${log} --report ${report}`;
  const { upgrade, release } = helmUser(app, 4);
  const valuesOf = (word: string) => ({
    ...IDLE,
    password: `${word}-password`,
    annotations: { dsn: `db://${word}@db` },
    container: { args: [`--key=${word}`] },
  });
  await upgrade(valuesOf('hunter1'));
  const told: string[] = [];
  const hear = async (ending) => {
    const { stdout, stderr } = await ending;
    told.push(stdout, stderr, await readFile(report, 'utf8'), JSON.stringify(await app.get('configmaps')));
    return stderr;
  };
  const values = valuesOf('hunter2');

  expect(await hear(release(`rolling --dry-run ${flags}`, values))).toContain('@@ /metadata/annotations/dsn @@');
  expect(await hear(release(`rolling ${flags}`, { ...values, replicas: '[hunter2-password' }, 2))).toContain(
    'YAML parse error',
  );
  expect(
    await hear(
      release(
        `rolling ${flags}`,
        { ...values, container: { imagePullPolicy2: 1, ports: [{ containerPort: 1, protocol: 'hunter2-password' }] } },
        2,
      ),
    ),
  ).toContain('shop/templates/web.yaml');
  const hooks = { task: { events: 'post-upgrade', script: 'echo with hunter2-password; false' } };
  await hear(release(`canary --weight 50 ${NO_WAITS} ${flags}`, { ...values, hooks }));
  expect(await hear(app.rollout(`promote --app shop --no-rollback ${flags}`, 3))).toContain('with ***');
  await hear(app.rollout(`abort --app shop ${flags}`));
  expect(await hear(release(`rolling --settle 0 ${flags}`, values))).toContain('Sign in with ***.');
  await hear(app.rollout(`history --app shop --revision 2 ${flags}`));

  const { metadata } = await app.get('deployment/web');
  expect(metadata.annotations['kubernetes.io/change-cause']).toBe('rollout rolling --chart shop --chart-version 1.0.0');
  expect([...told, await readFile(log, 'utf8')].join('\n').match(/.*hunter.*/g)).toBeNull();
});

test('what cannot work is refused with its cause, and nothing is written', async ({ app, expect, onTestFinished }) => {
  const folder = await scratchFolder(onTestFinished);
  const old = '#!/bin/sh\n[ "$1" = version ] && echo v3.9.4+gdbc6d8e && exit\necho "Error: unknown flag" >&2; exit 1\n';
  await writeFile(join(folder, 'helm'), old, { mode: 0o755 });
  const { upgrade, release } = helmUser(app, 4);
  const refuses = async (line: string, reason: string, cause: string, env = {}) => {
    const { json } = await app.rollout(line.replace('CHART', `--app shop --chart ${SHOP_CHART}`), 2, env);
    expect(json, line).toMatchObject({ reason, message: expect.stringContaining(cause) });
  };

  await refuses(`rolling --chart ${SHOP_CHART}`, 'InvalidOption', 'needs --app');
  await refuses('rolling CHART --image lab/web:v2', 'InvalidOption', '--set image.tag');
  await refuses('rolling web --image lab/web:v2 --set a=b', 'InvalidOption', '--set goes with --chart');
  await refuses('rolling CHART --helm-flag=--kube-context=other', 'InvalidOption', 'does not take --kube-context');
  await refuses('rolling CHART --values nowhere.yaml', 'InvalidOption', 'nowhere.yaml cannot be read');
  await refuses('rolling CHART --check-helm-test', 'InvalidOption', 'has no test');
  await refuses('rolling --app shop --chart ./nowhere', 'HelmFailed', 'not found');
  await refuses('rolling CHART --set replicas=-2', 'InvalidManifest', 'shop/templates/web.yaml');
  await refuses('rolling CHART', 'HelmMissing', 'helm on the PATH', { PATH: '/nonexistent' });
  await refuses('rolling CHART', 'HelmTooOld', 'v3.9.4', { PATH: folder });
  await refuses('rolling CHART', 'HelmDriver', 'HELM_DRIVER is "sql"', { HELM_DRIVER: 'sql' });
  await app.kubectl('create', 'configmap', 'settings');
  await refuses('rolling CHART', 'OwnedByOtherApp', 'configmap/settings. To adopt them, pass --take-ownership');
  await app.apply({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'shop.v1', labels: { owner: 'helm', name: 'shop' } },
  });
  await refuses('rolling CHART', 'HelmDriver', 'in ConfigMaps');
  await app.kubectl('delete', 'configmap', 'shop.v1');
  expect(await app.writes()).toEqual([]);

  await release('rolling --take-ownership --settle 0', IDLE);
  await upgrade(IDLE);
  await app.kubectl('label', 'service', 'web', 'helm.toolkit.fluxcd.io/name=shop');
  await refuses('rolling CHART --set tag=v2', 'ManagedByGitOps', 'Flux manages service/web');
  expect(await revisionsOf(app)).toEqual({ 1: 'superseded', 2: 'deployed' });
});

test.for(andFurther([4], [3]))(
  "Helm %s's errors quote no value, however it was given",
  async (major, { app, expect, onTestFinished }) => {
    const chart = await scratchFolder(onTestFinished);
    const strict = { type: 'string', pattern: '^x$' };
    await writeChart([], chart);
    await writeFile(
      join(chart, 'values.schema.json'),
      JSON.stringify({ properties: { a: strict, b: strict, c: strict } }),
    );
    await writeFile(join(chart, 'word'), 'hunter2-in-a-file\n');
    const values = [
      '--set-file',
      `a=${join(chart, 'word')}`,
      '--set',
      'b=hunter2\\,escaped',
      '--set-literal',
      `c=hunter2's"A\\B`,
    ];

    const { json } = await app.rollout(
      ['rolling', '--app', 'shop', '--chart', chart, ...values],
      2,
      helmUser(app, major).env,
    );

    expect(json.message.match(/'\*{3}(\\n)?' does not match/g), json.message).toHaveLength(3);
  },
);
