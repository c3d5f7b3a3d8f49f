import { isDeepStrictEqual } from 'node:util';
import { dryRunWrites, overwrite } from '../apply/dry-run.js';
import { checkNotManaged } from '../apply/gitops.js';
import type { Session } from '../engine/session.js';
import { converge } from '../kube/converge.js';
import { ignoring, messageOf } from '../kube/errors.js';
import type { Labels, Pod, Service, Workload } from '../kube/kinds.js';
import { addressOf, nameOf, titleOf } from '../kube/objects.js';
import { containersOf, isReady } from '../kube/pods.js';
import { formatSelector } from '../kube/selectors.js';
import { edit, returnFields, type Write } from '../kube/writes.js';
import { pods as countOf } from '../model/reconcile-context.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { listWorkloads } from '../planner/target.js';
import { holdOn } from '../reconcilers/workload/annotations.js';
import { listChoices, Refusal, suggest } from '../refusal.js';
import { endpointsAgree, publishesUnready, selects, slicesOf } from '../services/services.js';

export interface SwitchArgs {
  service: string;
  label: { key: string; value: string };
  timeoutMs: number;
  dryRun: boolean;
  allowGitops: boolean;
}

/** Sets one key of a Service's selector. It is a single write, so it needs no record and no lock. */
export async function switchService(session: Session, args: SwitchArgs): Promise<Result> {
  const { key, value } = args.label;
  const service = await findService(session, args);
  const title = titleOf(service);
  const before = service.spec.selector ?? {};
  const { [key]: earlier, ...rest } = before;
  const wanted = { ...before, [key]: value };
  const pods = await session.client.list('Pod', session.namespace, {
    labelSelector: formatSelector({ matchLabels: rest }),
  });
  const serving = (selector: Labels): Pod[] =>
    pods.filter((pod) => selects(service, pod.metadata.labels, selector) && canServe(pod, service));
  const [had, has] = [serving(before).length, serving(wanted).length];
  if (has === 0) throw noReadyPods(service, args, pods);
  const state = `${key}=${value}, which is ${countOf(has, 'ready')}`;
  if (earlier === value) return result('unchanged', 'AlreadySwitched', `${title} already selects ${state}`);
  const write = overwrite(service, ({ spec }) => Object.assign(spec, { selector: wanted }));
  await dryRunWrites(session.client, [{ purpose: `change the selector of ${title}`, write }]);
  const unready = pods.filter((pod) => selects(service, pod.metadata.labels, wanted) && !isReady(pod)).length;
  const warnings = [
    has < had && `${countOf(has)} will have the traffic of ${had}`,
    publishesUnready(service) &&
      unready > 0 &&
      `it has publishNotReadyAddresses, so ${countOf(unready, 'unready')} will get traffic too`,
    ...(await shutOut(session, service, key)).map(
      (each) => `it will no longer select ${titleOf(each)}, whose pods lack the label "${key}"`,
    ),
  ];
  for (const text of warnings) if (text) session.emit({ type: 'notice', level: 'warning', workload: title, text });
  if (args.dryRun)
    return result('unchanged', 'DryRun', `Dry run: nothing was changed. ${title} would select ${state}.`);

  const objects = [{ kind: 'Service', name: nameOf(service), namespace: session.namespace, action: 'update' as const }];
  const back = earlier === undefined ? [] : [`rollout switch ${nameOf(service)} ${key}=${earlier}`];
  const move = { service, rest, timeoutMs: args.timeoutMs };
  try {
    await select(session, { ...move, from: before, to: wanted, signal: session.signal });
    return result('succeeded', 'Switched', `${title} selects ${state}`, { objects, next: back });
  } catch (error) {
    const restored = await select(session, { ...move, from: wanted, to: before }).then(
      () => true,
      () => false,
    );
    const ending = restored ? `${title} selects what it did before.` : `See what it selects: kubectl describe ${title}`;
    return result('failed', reasonFor(error), `${messageOf(error)}. ${ending}`, {
      restored,
      next: restored ? [] : back,
    });
  }
}

/** The workloads that the Service selects and that are on neither side, whether or not they have pods just now. */
async function shutOut(session: Session, service: Service, key: string): Promise<Workload[]> {
  if (key in (service.spec.selector ?? {})) return [];
  const all = (await listWorkloads(session).catch(ignoring(403))) ?? [];
  return all.filter(
    ({ spec }) => selects(service, spec.template.metadata.labels) && !(key in spec.template.metadata.labels),
  );
}

interface Move {
  service: Service;
  from: Labels;
  to: Labels;
  /** What the pods of both sides have. */
  rest: Labels;
  timeoutMs: number;
  signal?: AbortSignal;
}

function select({ client, namespace }: Session, { service, from, to, rest, timeoutMs, signal }: Move): Promise<void> {
  const name = nameOf(service);
  return converge(client, {
    watchSpecs: [
      { kind: 'Service', namespace, name },
      { kind: 'Pod', namespace, labels: { matchLabels: rest } },
      slicesOf([name], namespace),
    ],
    decide: ({ Service: [live] = [], Pod = [], EndpointSlice = [] }): Write[] | undefined => {
      if (!live || ![from, to].some((selector) => isDeepStrictEqual(selector, live.spec.selector)))
        throw new Refusal('ChangedByOthers', `Someone else changed ${titleOf(service)} meanwhile`);
      const switching = edit(live, ({ spec }) => Object.assign(spec, { selector: to }));
      const writes = switching.length > 0 ? switching : returnFields(live, service.metadata.managedFields);
      return writes.length > 0 || !endpointsAgree(live, EndpointSlice, Pod) ? writes : undefined;
    },
    timeoutMs,
    stuck: `The EndpointSlices of ${titleOf(service)} did not follow`,
    signal,
  });
}

async function findService(
  { client, namespace }: Session,
  { service: name, allowGitops }: SwitchArgs,
): Promise<Service> {
  const service = await client.get(addressOf('Service', namespace, name));
  if (!service) {
    const names = (await client.list('Service', namespace)).map(nameOf);
    throw new Refusal(
      'ServiceNotFound',
      `There is no Service "${name}" in namespace "${namespace}". ${suggest(name, names)}`,
    );
  }
  if (!selects(service, service.spec.selector))
    throw new Refusal('NoService', `${titleOf(service)} has no selector, so someone else chooses its endpoints.`);
  const hold = holdOn(service);
  if (hold)
    throw new Refusal('ReleaseUnderWay', `Release ${hold.id} holds ${titleOf(service)}. End it first.`, [
      `rollout status ${hold.workload}`,
    ]);
  if (!allowGitops) checkNotManaged(service);
  return service;
}

/** A pod without a port that the Service names gets no traffic on it, however ready it is. */
function canServe(pod: Pod, { spec }: Service): boolean {
  const names = containersOf(pod.spec).flatMap(({ ports = [] }) => ports.map(({ name }) => name));
  return (
    isReady(pod) &&
    (spec.ports ?? []).every(({ targetPort }) => typeof targetPort !== 'string' || names.includes(targetPort))
  );
}

function noReadyPods(service: Service, { label: { key, value } }: SwitchArgs, pods: Pod[]): Refusal {
  const having = pods.filter(({ metadata }) => metadata.labels?.[key] === value);
  const values = pods.filter((pod) => canServe(pod, service)).flatMap(({ metadata }) => metadata.labels?.[key] ?? []);
  const cause = having.some(isReady)
    ? 'Its pods lack a port that the Service names.'
    : having.length > 0
      ? `Of ${countOf(having.length)}, none is ready.`
      : listChoices([...new Set(values)].map((each) => `${key}=${each}`));
  return new Refusal('NoReadyPods', `With ${key}=${value}, ${titleOf(service)} would have no ready pod. ${cause}`);
}
