import { cluster, NO_WAITS, test } from '../support/app.js';
import { certificate } from '../support/certificates.js';
import { AWKWARD } from '../support/manifests.js';
import { NODE_SERVICE, publishService } from '../support/node-service.js';
import { temporaryFolder } from '../support/roles.js';

const CANARY = `canary web --weight 50 --check-http-requests 20 ${NO_WAITS}`;

test('--check-http speaks TLS, sends a method and a body, and takes an old server as it is', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const [{ key, cert }] = await Promise.all([
    certificate(await temporaryFolder(onTestFinished), 'web'),
    publishService(),
  ]);
  const env = [
    { name: 'KEY', value: key },
    { name: 'CERT', value: cert },
  ];
  await app.deploy({ replicas: 1, image: 'lab/service:v1', container: { ...NODE_SERVICE, env } });

  const bare = await app.rollout(
    `${CANARY} --image lab/service:v2 --check-http / --check-port bare --check-http-body hello --check-http-requests 4`,
  );
  expect(bare.stderr).toContain('GET /: 0 of 4 requests');

  const data = JSON.stringify({ note: AWKWARD });
  const request = ['--check-http-data', data, '--check-http-header', 'Host: shop.example.com:443'];
  const expected = ['--check-http-body', `PUT application/json ${data} shop.example.com`];
  const promoted = await app.rollout([
    'promote',
    'web',
    '--check-port',
    'tls',
    '--check-tls',
    '--check-http-method',
    'PUT',
    ...request,
    ...expected,
  ]);
  expect(promoted.stderr).toContain('PUT /: 0 of 4 requests');

  const { json } = await app.rollout(`${CANARY} --image lab/service:v1 --check-http / --check-tls`, 1);
  expect(json, 'TLS to a port without it').toMatchObject({ reason: 'HttpCheckFailed', restored: true });
});

test('--check-grpc asks the health service, and --compare can go by it', async ({ app, expect }) => {
  for (const [tag, variables] of Object.entries({ v1: {}, v2: {}, unwell: { MODE: 'unready' } }))
    await cluster.publishImage(`lab/health:${tag}`, { WITH: 'grpc', ...variables });
  const container = {
    ports: [{ name: 'grpc', containerPort: 80 }],
    readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 },
  };
  await app.deploy({ replicas: 1, image: 'lab/health:v1', container });

  const { json } = await app.rollout(`${CANARY} --image lab/health:unwell --check-grpc grpc`, 1);
  expect(json).toMatchObject({
    reason: 'GrpcCheckFailed',
    restored: true,
    failure: { gate: 'check-grpc', logs: ['20 × NOT_SERVING'] },
  });

  const sound = await app.rollout(
    `${CANARY} --image lab/health:v2 --check-grpc 80/lab.Web --compare --compare-window 500ms --compare-margin 20%`,
  );
  expect(sound.stderr).toContain('not worse, within 20% for gRPC health of lab.Web');

  const unknown = await app.rollout('promote web --check-grpc grpc/shop.Cart --check-http-max-errors 0', 1);
  expect(unknown.json.failure.logs).toEqual(['20 × gRPC status 5, the server does not know this service']);
  expect((await app.rollout(`${CANARY} --image lab/health:v2 --check-grpc 9090`, 2)).json.reason).toBe('PortNotFound');
});
