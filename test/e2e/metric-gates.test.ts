import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { test as base, cluster } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { COUNTED, startPrometheus } from '../support/prometheus.js';

const test = base.extend<{ prometheus: string }>({
  async prometheus({ app }, use) {
    const [address] = await Promise.all([startPrometheus(app), app.deploy({ replicas: 1, container: COUNTED })]);
    await use(address);
  },
});

const OPTIONS = '--settle 0 --drain 0 --prometheus-interval 500ms';
const requests = (more = '') => `sum(rate(http_requests_total{pod=~"{{new}}"${more}}[10s]))`;
const FEW_ERRORS = ['--check-metric', `(${requests(',code="500"')} or vector(0)) / ${requests()} < 0.02`];
const COUNTERS = [
  ...['--compare', '--compare-margin', '5%', '--compare-window', '1s'],
  ...['--compare-requests', 'http_requests_total{pod=~"{{pods}}"}'],
  ...['--compare-errors', 'http_requests_total{pod=~"{{pods}}",code="500"}'],
];
const line = (words: string, prometheus: string, gate: string[]) => [
  ...`${words} ${OPTIONS} --prometheus ${prometheus}`.split(' '),
  ...gate,
];

test.for(
  andFurther(
    [['a bound', FEW_ERRORS, 'MetricOutOfBounds', /readings within bounds, the last: 0 < 0.02/, 30]],
    [['--compare', COUNTERS, 'WorseThanOld', /not worse, within 5%/, 100]],
  ),
)(
  '%s on Prometheus stops a canary with errors, and passes a sound one',
  async ([, gate, reason, passed, rate], { app, prometheus, expect }) => {
    await app.traffic({ rate });
    const canary = 'canary web --steps 50 --interval 0 --image';
    const { json } = await app.rollout(line(`${canary} lab/web:errors`, prometheus, gate), 1);
    expect(json).toMatchObject({ reason, restored: true });
    expect(await app.versions()).toEqual({ v1: 1 });

    expect((await app.rollout(line(`${canary} lab/web:v2`, prometheus, gate))).stderr).toMatch(passed);
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

further(test)(
  'under blue/green, metrics are judged after the switch, and undo it',
  async ({ app, prometheus, expect }) => {
    await app.traffic();
    const release = 'blue-green web --image lab/web:errors --no-switch --hold 0';
    // Not the value of `up`: on a busy machine a scrape may time out.
    const isScraped = ['--check-idle-metric', 'count(up{pod=~"{{new}}"}) == 1'];
    const paused = await app.rollout(line(release, prometheus, [...FEW_ERRORS, ...isScraped]));
    expect(paused.stderr).toContain('the last: 1 == 1');

    const { json } = await app.rollout('promote web', 1);
    expect(json).toMatchObject({ reason: 'MetricOutOfBounds', restored: true });
    expect(json.failure.logs[0]).toMatch(/pod=~"\(\?:web-[\w-]+\)"/);
    expect(await app.versions()).toEqual({ v1: 1 });
  },
);

further(test)(
  'no result, NaN, one bad series of several, and a Prometheus that is down each fail',
  async ({ app, prometheus, expect }) => {
    const run = async (metric, code) => {
      const release = 'canary web --image lab/web:v2 --weight 50 --check-timeout 2s';
      return (await app.rollout(line(release, prometheus, ['--check-metric', metric]), code)).json;
    };
    expect((await run('no_such_metric < 1', 1)).reason).toBe('MetricEmpty');
    expect((await run('vector(0) / 0 != 1', 1)).reason).toBe('MetricNaN');
    const several = await run('vector(1) or label_replace(vector(9), "zone", "b", "", "") < 5', 1);
    expect(several.failure).toMatchObject({
      message: expect.stringContaining('is 9 in 1 of 2 series'),
      logs: [expect.any(String), '{zone="b"} 9'],
    });
    for (const invalid of ['sum(up < 1', 'up[1m] < 1']) expect((await run(invalid, 2)).reason).toBe('InvalidQuery');

    await app.kubectl('scale', 'deployment/prometheus', '--replicas=0');
    await app.eventually(async () => (await app.get('pods', '-l', 'app=prometheus')).items).toEqual([]);
    expect(await run('vector(0) < 1', 1)).toMatchObject({ reason: 'PrometheusUnavailable', restored: true });
    expect(await app.versions()).toEqual({ v1: 1 });
  },
);

further(test)(
  'a URL gets the token from the environment, and promote needs it again',
  async ({ app, prometheus: _, expect, onTestFinished }) => {
    const forward = spawn('kubectl', ['-n', app.namespace, 'port-forward', 'service/prometheus', ':80'], {
      env: cluster.env,
    });
    onTestFinished(() => void forward.kill());
    const port = /127\.0\.0\.1:(\d+)/.exec(String(await once(forward.stdout, 'data')))?.[1];
    forward.stdout.resume();
    const guard = createServer(({ method, url, headers }, response) => {
      if (headers.authorization !== 'Bearer s3cret-token') return response.writeHead(401).end();
      const path = url.replace('/prefix', '');
      const onward = request({ host: '127.0.0.1', port, method, path, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode)),
      );
      response.req.pipe(onward);
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void guard.close());
    await once(guard, 'listening');
    const release = line(
      'canary web --image lab/web:v2 --weight 50',
      `http://127.0.0.1:${guard.address().port}/prefix/`,
      ['--check-metric', 'count(up{pod=~"{{new}}|{{old}}"}) >= 1'],
    );
    const token = { ROLLOUT_PROMETHEUS_TOKEN: 's3cret-token\n' };

    expect((await app.rollout(release, 2)).json.reason).toBe('PrometheusUnauthorized');
    await app.rollout(release, 0, token);
    expect(JSON.stringify(await app.get('configmaps'))).not.toContain('s3cret');
    expect((await app.rollout('promote web', 2)).json.message).toContain('$ROLLOUT_PROMETHEUS_TOKEN');
    expect((await app.rollout('promote web', 0, token)).stderr).toContain('readings within bounds');
  },
);
