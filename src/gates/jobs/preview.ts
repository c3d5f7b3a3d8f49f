import { setTimeout as sleep } from 'node:timers/promises';
import { type Labels, type Pod, RESOURCES, type Service } from '../../kube/kinds.js';
import { addressOf } from '../../kube/objects.js';
import { NoAnswer } from '../../model/no-answer.js';
import { portOf, targetOf } from '../../services/ports.js';
import { previewName, previewService } from '../../services/preview.js';
import { endpointsOf, SLICE_OWNER_LABEL } from '../../services/services.js';
import type { VerifyContext } from '../gate.js';

const READ_MS = 250;
const OF_ONE_POD = ['statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index'];

/** Puts the preview Service in front of the new pods unless it is there, and returns the variables that lead to it. */
export async function openPreview(context: VerifyContext, askedPorts: string[]): Promise<Record<string, string>> {
  const { client, workload, signal, release } = context;
  const { namespace } = workload;
  const name = previewName(workload.name);
  const pods = context.sides().new;
  const spec = pods[0]?.spec ?? { containers: [] };
  const port = portOf(spec, workload.ports, askedPorts);
  const isServed = workload.ports.some((each) => targetOf(each, spec) === port);
  const ports = [...(port && !isServed ? [{ port, protocol: 'TCP' }] : []), ...workload.ports];

  let service = await client.get(addressOf('Service', namespace, name), { signal });
  if (!service) {
    const draft = previewService({ name, namespace }, sharedLabels(pods), [{ spec: { ports } } as Service]);
    service = (await context.create(draft, RESOURCES.Service)) as Service;
    await awaitEndpoints(service, context);
    // The nodes' proxies take as long to learn of a new endpoint as of one that has gone.
    await sleep(release.settings.drain, null, { signal });
  }
  const { clusterIP = 'None' } = service.spec;
  const served = service.spec.ports?.find((each) => port && targetOf(each, spec) === port)?.port;
  // The Service of a paused blue/green has only the ports of the app's Services.
  const [host, at] = served && clusterIP !== 'None' ? [clusterIP, served] : [pods[0]?.status?.podIP, port];
  return {
    ROLLOUT_SERVICE: name,
    ROLLOUT_URL: host && at ? `http://${host.includes(':') ? `[${host}]` : host}:${at}` : '',
  };
}

/** They hold the hash of the revision, whichever kind of controller made the pods. */
function sharedLabels(pods: Pod[]): Labels {
  const isShared = ([key, value]: [string, string]): boolean =>
    !OF_ONE_POD.includes(key) && pods.every(({ metadata }) => metadata.labels?.[key] === value);
  return Object.fromEntries(Object.entries(pods[0]?.metadata.labels ?? {}).filter(isShared));
}

async function awaitEndpoints(service: Service, { client, signal, timeoutMs, sides }: VerifyContext): Promise<void> {
  const { name, namespace } = service.metadata;
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; ) {
    const slices = await client.list('EndpointSlice', namespace, { labelSelector: `${SLICE_OWNER_LABEL}=${name}` });
    const listed = endpointsOf(service, slices);
    if (listed.size > 0 && sides().new.every(({ metadata }) => listed.has(metadata.uid))) return;
    await sleep(READ_MS, null, { signal });
  }
  const hint = "Check the cluster's EndpointSlice controller.";
  throw new NoAnswer({ reason: 'JobTimeout', message: `service/${name} got no endpoints`, hint });
}
