import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { NO_WAITS, test } from '../support/app.js';
import { andFurther } from '../support/further.js';
import { NODE_SERVICE, publishService } from '../support/node-service.js';
import { startPrometheus } from '../support/prometheus.js';
import { temporaryFolder } from '../support/roles.js';

const COUNTERS = [
  '--prometheus-interval 1s --compare-histogram http_seconds_bucket{pod=~"{{pods}}"}',
  '--compare-requests http_requests_total{pod=~"{{pods}}"} --compare-errors http_requests_total{pod=~"{{pods}}",code="500"}',
].join(' ');

test.for(andFurther(['victoria-metrics'], ['requests', 'prometheus']))(
  'by %s, a slow version and an erring one are stopped, and a sound one passes with its evidence',
  { timeout: 480_000 },
  async (source, { app, expect, onTestFinished }) => {
    await publishService();
    const [address] = await Promise.all([
      source === 'requests' ? undefined : startPrometheus(app, source),
      app.deploy({ replicas: 1, image: 'lab/service:v1', container: NODE_SERVICE }),
    ]);
    if (address) await app.traffic({ rate: 60 });
    const report = join(await temporaryFolder(onTestFinished), 'report.md');
    // Our own requests are timed on a busy machine.
    const evidence = address ? `--prometheus ${address} ${COUNTERS}` : '--check-http / --compare-latency-margin 2';
    const gates = `--compare --compare-margin 10% --compare-latency --compare-window 1s --compare-warm-up 1s ${evidence}`;
    const release = (tag: string, code: number) =>
      app.rollout(`canary web --weight 50 --image lab/service:${tag} ${gates} ${NO_WAITS} --report ${report}`, code);

    const slow = await release('slow', 1);
    expect(slow.json).toMatchObject({ reason: 'SlowerThanOld', restored: true });
    expect(slow.json.failure.detail).toMatch(/new pods take p50 [\d.]+ms \([\d.]+ to [\d.]+\) and p90 .* the old p50/);
    expect((await release('errors', 1)).json).toMatchObject({ reason: 'WorseThanOld', restored: true });

    expect((await release('v2', 0)).stderr).toMatch(/not worse, within 10%.*not slower, within/);
    expect(await readFile(report, 'utf8')).toMatch(
      /new pods fail 0 of \d+ requests \(0%, 0% to [\d.]+%\).*\n.*new pods take p50/,
    );
    if (address)
      expect((await app.rollout(['promote', 'web', '--check-metric', 'sum(up < 1'], 2)).json.reason).toBe(
        'InvalidQuery',
      );
  },
);
