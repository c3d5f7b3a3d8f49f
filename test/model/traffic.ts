import { servicesBehind } from './controllers/gateway.js';
import { isActive, isReady, tagOf } from './objects.js';

/** How far kube-proxy and the gateway are behind. A drain has to be longer, or requests are lost. */
const PROXY_LAG_MS = 1000;
const TICK_MS = 100;

/**
 * Clients of a Service, or of a route's host name. At every tick they ask each pod that a proxy could choose, so no
 * loss escapes by chance. The report is that of the real generator, and a version's count is its exact share.
 */
export async function startTraffic(cluster, { namespace, service, host, headers, rate = 200 }) {
  const { store } = cluster;
  const report = { sent: 0, errors: {}, versions: {} };
  const requests = (rate * TICK_MS) / 1000;

  function servicesAsked() {
    if (!host) return [[store.get('Service', namespace, service), 1]];
    if (headers) throw new Error("The model's clients send no headers.");
    return servicesBehind(store, host).filter(([, share]) => share > 0);
  }

  /** Each pod that gets requests, with its share. Where no endpoint is ready, the share has no pod. */
  function destinations() {
    return servicesAsked().flatMap(([service, share]) => {
      const endpoints = service ? store.ownedBy(service, 'EndpointSlice').flatMap(({ endpoints }) => endpoints) : [];
      const ready = endpoints.filter(({ conditions }) => conditions.ready);
      if (ready.length === 0) return [{ share }];
      return ready.map(({ targetRef }) => ({ pod: { kind: 'Pod', metadata: targetRef }, share: share / ready.length }));
    });
  }

  /** The server listens from the moment that it could pass a probe until it is told to stop. */
  function isListening(pod) {
    const failsItsProbe = cluster.kubelets.behaviourOf(pod).MODE === 'unready';
    return isReady(pod) || (failsItsProbe && isActive(pod) && pod.status.phase === 'Running');
  }

  function ask({ pod: address, share }) {
    const pod = address && store.latest(address);
    if (pod && isListening(pod)) {
      const { count = 0, first = Date.now() } = report.versions[tagOf(pod)] ?? {};
      report.versions[tagOf(pod)] = { count: count + requests * share, first, last: Date.now() };
    } else {
      const cause = address ? `${address.metadata.name} is not listening` : 'no endpoint is ready';
      if (!report.errors[cause]) cluster.trace.note(`a request is lost: ${cause}`);
      report.errors[cause] = (report.errors[cause] ?? 0) + requests * share;
    }
  }

  await cluster.time.until(() => destinations().some(({ pod }) => pod));
  const views = [];
  let timer: unknown;
  function tick() {
    views.push(destinations());
    if (views.length > PROXY_LAG_MS / TICK_MS) views.shift();
    for (const destination of views[0]) ask(destination);
    report.sent += requests;
    timer = setTimeout(tick, TICK_MS);
  }
  tick();

  return {
    async stop() {
      clearTimeout(timer);
      return report;
    },
  };
}
