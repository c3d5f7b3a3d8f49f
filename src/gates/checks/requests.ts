import { z } from 'zod';
import { FORWARDING } from '../../kube/permissions.js';
import { formatDuration } from '../../model/duration.js';
import { headerOf } from '../../model/headers.js';
import { duration, flag, reader } from '../../model/options.js';
import { fail, pods } from '../../model/reconcile-context.js';
import type { Failed } from '../../model/reconciler.js';
import { requirePort } from '../../services/ports.js';
import { defineGate, type Finding, type Gate, pass, podAndNode, type VerifyContext } from '../gate.js';
import { type Check, grpcChecksOf, httpChecksOf } from '../requests/check.js';
import type { Sample } from '../requests/prober.js';
import { allowedErrors, percentile95, requestsNeeded } from '../requests/sample-size.js';
import { formatShare, requestOptions, share } from '../shared-options.js';

/** The count of errors is looked at after each batch, so that a broken version is not tried to the end. */
const BATCH = 20;

const requestCount = reader(
  (text) => (/^[1-9]\d{0,5}$/.test(text) ? Number(text) : undefined),
  'is not a whole number from 1 to 999999',
);

const options = z.object({
  ...requestOptions,
  checkHttpMaxErrors: flag(share.optional(), {
    value: 'n%',
    help: 'the highest share of requests that may fail (default: 0%; none with --compare)',
  }),
  checkHttpMaxP95: flag(duration.optional(), { value: 'duration', help: 'the highest p95 latency, such as 300ms' }),
  checkHttpRequests: flag(requestCount.optional(), {
    value: 'number',
    help: 'how many to send (default: 100 or more, enough to catch 10% of errors 99 times in 100)',
  }),
});
type Options = z.output<typeof options>;
/** A failure's reason begins with it. */
type Protocol = 'Http' | 'Grpc';

export const http = requestGate('check-http', 'Http', httpChecksOf, (options) => {
  const { checkHttp, checkGrpc, checkHttpHeader, checkPort: _, ...expectations } = options;
  const { checkHttpMethod, checkHttpData, checkHttpStatus, checkHttpBody } = options;
  const isStray =
    checkGrpc.length > 0
      ? (checkHttpMethod ?? checkHttpData ?? checkHttpStatus ?? checkHttpBody) !== undefined
      : Object.values(expectations).some((value) => value !== false);
  return [
    checkHttp.some((path) => !/^\/[!-~]*$/.test(path)) &&
      '--check-http takes a path such as /healthz, with spaces and the like percent-encoded.',
    checkHttpHeader.some((header) => !headerOf(header)) &&
      "--check-http-header takes 'NAME: VALUE', in printable ASCII.",
    checkHttp.length === 0 && isStray && 'The --check-http-* options and --check-tls go with --check-http.',
  ];
});

export const grpc = requestGate('check-grpc', 'Grpc', grpcChecksOf, ({ checkGrpc }) => [
  checkGrpc.some((target) => !/^[a-z\d-]+(\/[!-~]{1,120})?$/.test(target)) &&
    '--check-grpc takes a port, and perhaps a service, such as 9090 or grpc/shop.Cart.',
]);

/** Sends requests straight to the new pods, so it needs no traffic and no way into the cluster's network. */
function requestGate(
  name: string,
  protocol: Protocol,
  checksIn: (options: Options) => Check[],
  faults: Gate<typeof options>['faults'],
): Gate<typeof options> {
  return defineGate({
    ...{ name, options, faults },
    describe: (given) => checksIn(given).map(({ title }) => title),
    needs: () => [FORWARDING],
    async prepare(given, preparation) {
      for (const { ports } of checksIn(given)) requirePort(preparation, ports);
    },
    async verify(given, context) {
      const passed: string[] = [];
      for (const each of checksIn(given)) {
        const finding = await check(each, protocol, given, context);
        if (finding.state === 'failed') return finding;
        passed.push(finding.text);
      }
      return pass(passed.join('; '));
    },
  });
}

async function check(asked: Check, protocol: Protocol, options: Options, context: VerifyContext): Promise<Finding> {
  const { Prober, evidenceOf } = await import('../requests/prober.js');
  const { checkHttpMaxErrors, checkHttpMaxP95, checkHttpRequests } = options;
  const isLeftToCompare =
    context.isComparing && context.workload.oldPods.length > 0 && checkHttpMaxErrors === undefined;
  const highest = checkHttpMaxErrors ?? 0;
  const count = Math.max(1, context.sides().new.length);
  const total = checkHttpRequests ? Math.max(checkHttpRequests, count) : requestsNeeded(highest, count);
  const request = asked.title;
  const deadline = performance.now() + context.timeoutMs;
  using prober = new Prober(asked, context, () => context.sides().new);
  const samples: Sample[] = [];
  const failed = (): Sample[] => samples.filter(({ fault }) => fault);
  while (samples.length < total) {
    if (performance.now() > deadline) return tooSlow(request, protocol, samples.length, total, context);
    samples.push(...(await prober.send(Math.min(BATCH, total - samples.length))));
    if (isLeftToCompare || failed().length <= allowedErrors(total, highest)) continue;
    return fail({
      reason: `${protocol}CheckFailed`,
      message: `${request} failed ${failed().length} of ${samples.length} times, and ${highest > 0 ? `${formatShare(highest)} of ${total}` : 'none'} may`,
      hint: 'Fix the new version. If these responses are right, see --check-http-status and --check-http-max-errors.',
      logs: evidenceOf(samples),
      ...podAndNode(failed()[0]?.pod),
    });
  }
  const p95 = Math.ceil(percentile95(samples.map(({ ms }) => ms)));
  if (checkHttpMaxP95 !== undefined && p95 > checkHttpMaxP95) {
    return fail({
      reason: `${protocol}CheckSlow`,
      message: `${request} has a p95 latency of ${p95}ms over ${total} requests, above ${checkHttpMaxP95}ms`,
      hint: 'The time includes the way through the API server. If that is far away, raise --check-http-max-p95.',
      ...podAndNode(samples.reduce((a, b) => (b.ms > a.ms ? b : a)).pod),
    });
  }
  const reached = pods(new Set(samples.map(({ pod }) => pod.metadata.uid)).size);
  return pass(`${request}: ${failed().length} of ${total} requests to ${reached} failed, p95 ${p95}ms`);
}

function tooSlow(
  request: string,
  protocol: Protocol,
  answered: number,
  total: number,
  { timeoutMs }: VerifyContext,
): Failed {
  return fail({
    reason: `${protocol}CheckTimeout`,
    message: `${request} was answered only ${answered} of ${total} times in ${formatDuration(timeoutMs)}`,
    hint: 'If the app is meant to be this slow, raise --check-timeout or lower --check-http-requests.',
  });
}
