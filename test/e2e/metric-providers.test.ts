// The servers here are the test's own, and answer as the real ones are documented to.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { NO_WAITS, test } from '../support/app.js';
import { certificate } from '../support/certificates.js';
import { temporaryFolder } from '../support/roles.js';

const CANARY =
  `canary web --image lab/web:v2 --weight 50 ${NO_WAITS} --prometheus-interval 100ms --check-metric-readings 1`.split(
    ' ',
  );

/** `answer` returns a status and a body. */
async function serve(onTestFinished, answer) {
  const { key, cert, file } = await certificate(await temporaryFolder(onTestFinished), 'metrics');
  const server = createServer({ key, cert }, async (request, response) => {
    const [status, body] = answer(request, await text(request));
    response.writeHead(status).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { url: `https://127.0.0.1:${server.address().port}`, cert, file };
}

test('Prometheus gets a tenant, a password and an authority, and a partial answer is none', async ({
  app,
  expect,
  onTestFinished,
}) => {
  let more = {};
  const { url, cert } = await serve(onTestFinished, ({ headers }) => {
    if (headers.authorization !== `Basic ${btoa('reader:hunter2-word')}`) return [401, 'who are you'];
    if (headers['x-scope-orgid'] !== 'hunter2-tenant') return [401, 'no org id'];
    return [200, { data: { resultType: 'scalar', result: [0, '1'] }, ...more }];
  });
  await app.deploy({ replicas: 1 });
  const tenant = ['--prometheus-header', 'X-Scope-OrgID: hunter2-tenant'];
  const line = [...CANARY, '--prometheus', url, '--check-metric', 'up > 0'];
  const ca = { ROLLOUT_PROMETHEUS_CA: cert };
  const env = { ...ca, ROLLOUT_PROMETHEUS_BASIC_AUTH: 'reader:hunter2-word' };

  expect((await app.rollout(line, 2)).json.reason).toBe('PrometheusUntrusted');
  expect((await app.rollout(line, 2, ca)).json.message).toContain('$ROLLOUT_PROMETHEUS_BASIC_AUTH');
  expect((await app.rollout(line, 2, env)).json.message).toContain('X-Scope-OrgID');
  more = { warnings: ['PromQL info: metric might not be a counter'] };
  await app.rollout([...line, ...tenant], 0, env);
  expect(JSON.stringify(await app.get('configmaps'))).not.toMatch(/hunter2/);
  expect((await app.rollout('promote web', 2)).json.reason).toBe('GateOptionMissing');

  more = { warnings: ['no StoreAPIs matched for hunter2-tenant with hunter2-word'] };
  const { json, stdout, stderr } = await app.rollout(['promote', 'web', '--check-timeout', '1s', ...tenant], 1, env);
  expect(json).toMatchObject({
    reason: 'PrometheusUnavailable',
    failure: { detail: expect.stringContaining('partial') },
  });
  expect(stdout + stderr).not.toContain('hunter2');
});

test('any server that answers JSON can be a gate', async ({ app, expect, onTestFinished }) => {
  let last = 0.01;
  const asked = [];
  const { url, file } = await serve(onTestFinished, ({ headers, url }) => {
    asked.push(new URL(url, 'https://server'));
    if (headers['dd-api-key'] !== 'hunter2-key' || headers['dd-application-key'] !== 'hunter2-app') return [403, {}];
    return [
      200,
      {
        status: 'ok',
        series: [
          {
            pointlist: [
              [1, 9],
              [2, last],
            ],
          },
        ],
      },
    ];
  });
  await app.deploy({ replicas: 1 });
  const path = '/v1/query?api_key=hunter2-url&from={{now-5m}}&to={{now}}&query=avg:errors{pod_name IN ({{new}})}';
  const line = (selector: string) => [
    ...CANARY,
    '--metrics-api',
    `${url}/api`,
    '--check-metric',
    `${path} ${selector} < 0.05`,
  ];
  const trust = { NODE_EXTRA_CA_CERTS: file };
  const env = { ...trust, ROLLOUT_METRICS_HEADERS: 'DD-API-KEY: hunter2-key\r\nDD-APPLICATION-KEY: hunter2-app\n' };
  const latest = line('$.series[*].pointlist[-1][1]');

  expect((await app.rollout(latest, 2, trust)).json.reason).toBe('MetricsApiUnauthorized');
  for (const selector of ['$.series[', '$.status'])
    expect((await app.rollout(line(selector), 2, env)).json.reason).toBe('InvalidQuery');
  expect((await app.rollout(latest, 0, env)).stderr).toContain('the last: 0.01 < 0.05');
  const { pathname, searchParams } = asked.at(-1);
  const [fresh] = (await app.pods()).filter(({ image }) => image.endsWith('v2'));
  expect([pathname, searchParams.get('query')]).toEqual(['/api/v1/query', `avg:errors{pod_name IN (${fresh.name})}`]);
  expect(searchParams.get('to') - searchParams.get('from')).toBe(300);
  expect(JSON.stringify(await app.get('configmaps'))).not.toContain('hunter2');

  last = 0.2;
  expect((await app.rollout(['promote', 'web', ...latest.slice(-2)], 1, env)).json).toMatchObject({
    reason: 'MetricOutOfBounds',
    restored: true,
  });
});
