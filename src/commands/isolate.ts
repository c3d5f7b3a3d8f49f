import type { Session } from '../engine/session.js';
import type { Client } from '../kube/client.js';
import { messageOf } from '../kube/errors.js';
import { nameOf, titleOf } from '../kube/objects.js';
import { isReady } from '../kube/pods.js';
import { formatSelector } from '../kube/selectors.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { examine, findPod, type Isolating, isIsolated, removeFromServices } from '../services/isolation.js';

export async function isolate(
  session: Session,
  args: { pod: string; timeoutMs: number; dryRun: boolean },
): Promise<Result> {
  const { client, namespace, emit, signal } = session;
  const pod = await findPod(client, namespace, args.pod);
  const title = titleOf(pod);
  const next = [`kubectl delete ${title}`];
  if (isIsolated(pod)) return result('unchanged', 'AlreadyIsolated', `${title} is isolated already.`, { next });
  const isolating = await examine(client, pod);
  const { workload, services, removed, warnings } = isolating;
  for (const text of [...warnings, ...(await lastPodWarnings(client, isolating))])
    emit({ type: 'notice', level: 'warning', workload: title, text });
  const holders = [...services, ...(workload ? [workload] : [])].map(titleOf).join(' and ');
  const how = `out of ${holders}, without the labels ${Object.keys(removed).join(', ')}`;
  if (args.dryRun) return result('unchanged', 'DryRun', `Dry run: nothing was changed. ${title} would run on ${how}.`);
  signal.throwIfAborted();
  try {
    await removeFromServices(client, isolating, { timeoutMs: args.timeoutMs, awaited: services });
  } catch (error) {
    const now = await client.get(pod).catch(() => pod);
    if (!now || !isIsolated(now)) throw error;
    return result('failed', reasonFor(error), `${title} is isolated, but ${messageOf(error)}.`, { next });
  }
  const objects = [{ kind: 'Pod', name: nameOf(pod), namespace, action: 'update' as const }];
  return result('succeeded', 'Isolated', `${title} runs on ${how}. Delete it when you are done.`, { next, objects });
}

async function lastPodWarnings(client: Client, { pod, services }: Isolating): Promise<string[]> {
  const warnings = services.map(async (service) => {
    const labelSelector = formatSelector({ matchLabels: service.spec.selector });
    const ready = (await client.list('Pod', pod.metadata.namespace, { labelSelector })).filter(isReady).map(nameOf);
    return ready.join() === nameOf(pod)
      ? [`it is the only ready pod of ${titleOf(service)}, which has none until another is ready`]
      : [];
  });
  return (await Promise.all(warnings)).flat();
}
