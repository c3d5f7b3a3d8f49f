import { randomBytes } from 'node:crypto';
import { type Environment, inSession } from '../engine/session.js';
import { loadContext } from '../kube/kubeconfig.js';
import type { Emit, ReleaseEvent } from '../model/events.js';
import { parseOptions } from '../model/options.js';
import { type Result, refused } from '../model/result.js';
import { Refusal } from '../refusal.js';
import { clusterOptions } from './cluster-options.js';
import { acrossClusters, inEachCluster, notStarted } from './clusters.js';
import type { Registry } from './registry.js';
import { MAYBE_ANOTHER_RUN } from './release.js';
import type { Request } from './request.js';
import { type Work, workFor } from './work.js';

/** How a command reaches its cluster, is heard and is stopped. */
export type Listeners = Pick<Environment, 'transport' | 'log' | 'emit' | 'show' | 'signal'>;

/** Runs one command in each cluster that it names. It prints nothing, and every ending is a result. */
export async function run(request: Request, registry: Registry, listeners: Listeners): Promise<Result> {
  const { kubeconfig, namespace, context: contexts = [] } = request.options;
  try {
    const work = await workFor(request, registry, listeners.signal);
    const emit: Emit = (event) => listeners.emit(namespace === undefined ? inNamespacesOf(work, event) : event);
    const environment = { ...listeners, emit, kubeconfig, namespace, gates: registry.gates, routers: registry.routers };
    const { parallel, undoOthers } = parseOptions(clusterOptions, request.options);
    if (contexts.length <= 1) return await inSession({ ...environment, context: contexts[0] }, work.run);

    checkContexts(contexts, request, work);
    if (work.across === 'each') return await inEachCluster(contexts, environment, work.run);
    const objection = await dryRunEverywhere(contexts, request, environment, work);
    if (objection) return objection;
    const args = { contexts, parallel, undoOthers: undoOthers && request.options.rollback !== false };
    return await acrossClusters(args, { ...environment, newId: randomBytes(5).toString('hex') }, work.run);
  } catch (error) {
    return refused(error, listeners.signal);
  }
}

/** The first line says where the command works, which for manifests need not be the context's namespace. */
function inNamespacesOf({ namespaces: named = [] }: Work, event: ReleaseEvent): ReleaseEvent {
  if (event.type !== 'connected') return event;
  const namespaces = [...new Set(named.map((each) => each ?? event.namespace))];
  const [first = event.namespace] = namespaces;
  const namespace = namespaces.includes(event.namespace) ? event.namespace : first;
  return { ...event, namespace, ...(namespaces.length > 1 && { namespaces }) };
}

function checkContexts(contexts: string[], { name, options: { kubeconfig } }: Request, { across }: Work): void {
  if (across === 'none') throw new Refusal('InvalidOption', `${name} takes one --context, since it cannot be undone.`);
  const repeated = contexts.find((context, index) => contexts.indexOf(context) < index);
  if (repeated) throw new Refusal('InvalidOption', `--context ${JSON.stringify(repeated)} is given twice.`);
  for (const context of contexts) loadContext({ kubeconfig, context });
}

/** What the last cluster would refuse must not cost the first a release and its undoing. */
async function dryRunEverywhere(
  contexts: string[],
  { options }: Request,
  environment: Environment,
  { dryRun }: Work,
): Promise<Result | undefined> {
  if (!dryRun) return undefined;
  const tried = await inEachCluster(contexts, { ...environment, emit: () => undefined }, dryRun);
  const mayPass = ({ reason }: Result): boolean =>
    options.waitForLock !== undefined && MAYBE_ANOTHER_RUN.includes(reason);
  if (tried.clusters.every((each) => each.outcome !== 'refused' || mayPass(each))) return undefined;
  const clusters = tried.clusters.map((each) => (each.outcome === 'refused' ? each : notStarted(each.context)));
  return { ...tried, workloads: [], clusters };
}
