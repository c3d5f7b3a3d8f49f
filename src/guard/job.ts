/** Starting a guard, following its start, and removing it. */
import type { V1PolicyRule } from '@kubernetes/client-node';
import { judge } from '../health/verdict.js';
import { Cache } from '../kube/cache.js';
import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { ignoring } from '../kube/errors.js';
import type { AnyObject, ConfigMap } from '../kube/kinds.js';
import { lastLogLines } from '../kube/logs.js';
import { addressOf, referenceTo } from '../kube/objects.js';
import { send } from '../kube/writes.js';
import { formatDuration } from '../model/duration.js';
import { ReconcileContext } from '../model/reconcile-context.js';
import type { Failure } from '../model/reconciler.js';
import { podEvents } from '../reconcilers/workload/watches.js';
import { RecordLost, type ReleaseRecord } from '../store/record.js';
import {
  accountOf,
  bindingOf,
  GUARD_LABEL,
  jobOf,
  type Manifest,
  type Placement,
  roleOf,
  volumesOf,
} from './manifests.js';
import type { GuardOrders } from './orders.js';

type Guard = Pick<GuardOrders, 'name' | 'namespace' | 'elsewhere'>;

const HINTS: Record<string, string> = {
  ImagePullFailed: 'Name an image with Node.js that the nodes can pull, by --guard-image.',
  ContainerCrashed: "Fix what the guard's log shows, or release without --detach.",
};

/** The record owns the Job for now, so that a command which is killed here leaves no guard that never starts. */
export async function createGuard(
  client: Client,
  orders: GuardOrders,
  { placement, roles }: { placement: Placement; roles: Map<string, V1PolicyRule[]> },
  record: AnyObject,
  fence: Fence,
): Promise<AnyObject> {
  // The name is new, so a conflict means that our own first attempt got through.
  const create = async ({ resource, object }: Manifest, owner?: AnyObject): Promise<AnyObject> => {
    const metadata = { ...object.metadata, ownerReferences: owner && [referenceTo(owner)] };
    const write = { verb: 'create', object: { ...object, metadata }, resource } as const;
    const created = await send(write, client, { fence }).catch(ignoring(409));
    return created ?? ((await client.at(resource).get(object)) as AnyObject);
  };
  const job = await create(jobOf(orders, placement), record);
  for (const each of [...volumesOf(orders), ...(placement.account ? [] : [accountOf(orders)])]) await create(each, job);
  for (const [scope, rules] of roles) {
    const role = roleOf(orders, scope, rules);
    await create(bindingOf(orders, role), await create(role, scope === orders.namespace ? job : undefined));
  }
  await send({ verb: 'patch', object: job, operations: [{ op: 'add', path: '/spec/suspend', value: false }] }, client, {
    fence,
  });
  return job;
}

/** A guard outlives the record, to free a Service whose Deployment was deleted, and to tell how the release ended. */
export async function disown(client: Client, job: AnyObject, fence: Fence): Promise<void> {
  const operations = [{ op: 'add' as const, path: '/metadata/ownerReferences', value: [] }];
  await send({ verb: 'patch', object: job, operations }, client, { fence });
}

/** Follows the guard's pod until the record is as asked, or is gone. Resolves to what keeps the guard from it. */
export async function awaitGuard(
  client: Client,
  name: string,
  record: ReleaseRecord,
  isThere: (stored: ConfigMap) => boolean,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const { namespace, stored, state } = record;
  using cache = new Cache(client, [
    { kind: 'ConfigMap', namespace, name: stored.metadata.name, mayBePolled: true },
    { kind: 'Pod', namespace, labels: { matchLabels: { [GUARD_LABEL]: name } } },
    { kind: 'Event', namespace, fields: `involvedObject.name=${name},reason=FailedCreate` },
    podEvents(namespace),
  ]);
  await cache.start();
  const { timeout } = state.settings;
  const deadline = performance.now() + timeout;
  let ctx = new ReconcileContext(0, {});
  for (;;) {
    signal.throwIfAborted();
    const { ConfigMap: [current] = [], Pod: pods = [], Event: events = [] } = cache.snapshot();
    if (!current) throw new RecordLost();
    if (isThere(current)) return undefined;
    ctx = new ReconcileContext(performance.now(), ctx.stopwatches);
    const refusal = events.findLast(({ involvedObject }) => involvedObject.name === name && pods.length === 0)?.message;
    const { obstacle, problems } = judge(
      {
        ...{ side: 'guard', wanted: 1, pods, events, histories: {}, mustStayReady: false },
        refusal: refusal?.replace(/^Error creating: /, ''),
        thresholds: { ...state.settings, crashLimit: 1 },
        others: { serving: 0, stopping: 0 },
      },
      ctx,
    );
    const silence = { reason: 'Timeout', message: `it has not answered within ${formatDuration(timeout)}` };
    const late = ctx.isPast(deadline) ? (problems[0] ?? silence) : undefined;
    const cause: Failure | undefined = obstacle?.state === 'failed' ? obstacle.failure : late;
    if (cause) return explain(client, { name, namespace }, cause);
    await cache.changed((ctx.wakeAt ?? deadline) - performance.now(), signal);
  }
}

async function explain(client: Client, guard: Omit<Guard, 'elsewhere'>, cause: Failure): Promise<Failure> {
  const { reason, message, detail, hint } = cause;
  return {
    ...{ reason: 'GuardFailed', workload: `job/${guard.name}`, namespace: guard.namespace, detail },
    message: `the guard cannot start: ${message}`,
    hint: HINTS[reason] ?? (reason === 'QuotaExceeded' ? 'Raise the quota, or release without --detach.' : hint),
    logs: await lastLogLines(client, guard.namespace, cause),
  };
}

/** Kubernetes deletes the rest with them. */
export async function removeGuard(client: Client, guard: Guard): Promise<void> {
  const job = await client.get(addressOf('Job', guard.namespace, guard.name));
  if (job) await send({ verb: 'delete', object: job }, client);
  await removeRolesElsewhere(client, guard);
}

/** A guard that has deleted a Role and was then killed may no longer ask for it. */
export async function removeRolesElsewhere(client: Client, guard: Guard): Promise<void> {
  for (const { resource, object: address } of guard.elsewhere.map((scope) => roleOf(guard, scope))) {
    const object = await client.at(resource).get(address).catch(ignoring(403));
    if (object) await send({ verb: 'delete', object, resource }, client);
  }
}
