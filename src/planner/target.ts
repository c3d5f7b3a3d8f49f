import { belongsTo, helmReleaseOf } from '../apply/helm.js';
import type { Session } from '../engine/session.js';
import type { Client } from '../kube/client.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import { type Address, WORKLOAD_KINDS, type Workload } from '../kube/kinds.js';
import { addressOf, isWorkload, keyOf, nameOf, titleOf } from '../kube/objects.js';
import { readMany } from '../kube/readings.js';
import { type Target, targetFor } from '../manifests/target.js';
import { type App, addressOfApp } from '../model/app.js';
import { listChoices, Refusal, suggest } from '../refusal.js';
import { AppHistory } from '../store/app-history.js';
import { findRecords, type ReleaseRecord, recordOf, theOnly } from '../store/record.js';

/** The workloads that a command is about, and the release that they are in. */
export interface ResolvedTarget {
  /** Finds the same workloads again, even once their release has ended. */
  target: Target;
  /** Those that exist. */
  workloads: Workload[];
  /** Those among them that the command line names. */
  named: Workload[];
  record?: ReleaseRecord;
}

/** Without a target, and with nothing under way, there are no workloads. */
export async function resolveTarget(
  session: Session,
  target: Target,
  id?: string,
  { onlyReads = false } = {},
): Promise<ResolvedTarget> {
  const { client, namespace } = session;
  if (target.app !== undefined) return resolveApp(session, target, { name: target.app, namespace });
  const { name, kind, selector, objects = [] } = target;
  if (name === undefined && selector === undefined && objects.length === 0) {
    const { records, unreadable } = await findRecords(client, [namespace]);
    const withId = records.filter(({ state }) => state.id === id);
    // The release that is meant may be one that cannot be read, and no other must be changed in its place.
    const mayGoOn = withId.length > 0 || (onlyReads && id === undefined && records.length > 0);
    for (const refusal of unreadable) {
      if (!mayGoOn) throw refusal;
      session.emit({ type: 'notice', level: 'warning', text: refusal.message });
    }
    const record = theOnly(withId.length > 0 ? withId : records);
    const members = record ? [...record.addresses('workloads'), ...record.addresses('objects')] : [];
    const workloads = await readWorkloads(client, record?.addresses('workloads') ?? []);
    return { target: { objects: members }, workloads, named: [], record };
  }
  // Workloads are read before records: a run writes its record before it touches one.
  const [named, listed] = await Promise.all([findNamed(session, target), readWorkloads(client, objects)]);
  const workloads = distinct([...named, ...listed]);
  const meant =
    name === undefined || named.length > 0
      ? []
      : (kind ? [kind] : WORKLOAD_KINDS).map((each) => addressOf(each, namespace, name));
  const record = await recordOf(session, workloads, [...objects, ...meant]);
  const isAwaited = [...objects, ...(record?.addresses('workloads') ?? [])].some((each) =>
    meant.map(keyOf).includes(keyOf(each)),
  );
  if (named.length === 0 && (name ?? selector) !== undefined && !isAwaited) throw await notFound(session, target);
  return {
    target: name === undefined ? target : { ...target, kind: named[0]?.kind ?? kind },
    workloads,
    named,
    record,
  };
}

/** Its workloads are those with its marks, and those that its revision lists. The `view` role may not read that. */
async function resolveApp(session: Session, target: Target, app: App): Promise<ResolvedTarget> {
  const { client } = session;
  const [here, history] = await Promise.all([
    listWorkloads(session),
    AppHistory.read(client, app).catch(ignoring(403)),
  ]);
  const listed = history?.base?.manifests ?? [];
  const workloads = distinct([
    ...here.filter((each) => belongsTo(each, app)),
    ...(await readWorkloads(client, listed)),
  ]).filter((each) => belongsTo(each, app) || !helmReleaseOf(each));
  const record = await recordOf(session, workloads, [addressOfApp(app)]);
  return { target: { ...target, objects: [addressOfApp(app)] }, workloads, named: [], record };
}

/** The workloads that were asked for, and the rest of their release. */
export async function involved({ client }: Session, { workloads, record }: ResolvedTarget): Promise<Workload[]> {
  const known = new Set(workloads.map(keyOf));
  const others = record?.addresses('workloads').filter((each) => !known.has(keyOf(each))) ?? [];
  return [...workloads, ...(await readWorkloads(client, others))];
}

/** The kinds that may not be listed are left out, unless that is all of them. */
export async function listWorkloads({ client, namespace }: Session, labelSelector?: string): Promise<Workload[]> {
  const lists = WORKLOAD_KINDS.map((kind): Promise<Workload[]> => client.list(kind, namespace, { labelSelector }));
  const allowed = await Promise.all(lists.map((list) => list.catch(ignoring(403))));
  return allowed.some(Boolean) ? allowed.flatMap((list) => list ?? []) : (await Promise.all(lists)).flat();
}

export async function targetRequired(session: Session): Promise<Refusal> {
  const choices = listChoices((await listWorkloads(session)).map(targetFor));
  return new Refusal(
    'TargetRequired',
    `No release is under way in namespace "${session.namespace}", so name a workload. ${choices}`,
  );
}

export function checkId({ state }: ReleaseRecord, id: string | undefined): void {
  if (id !== undefined && id !== state.id)
    throw new Refusal('WrongRelease', `The release under way is ${state.id}, not ${id}.`);
}

export function distinct<T extends Address>(objects: T[]): T[] {
  return [...new Map(objects.map((each) => [keyOf(each), each])).values()];
}

function readWorkloads(client: Client, addresses: Address[]): Promise<Workload[]> {
  return readMany(client, addresses.filter(isWorkload));
}

async function findNamed(session: Session, { name, kind, selector }: Target): Promise<Workload[]> {
  const { client, namespace } = session;
  if (selector !== undefined)
    return listWorkloads(session, selector).catch((error: unknown) => {
      throw hasStatus(error, 400) ? new Refusal('InvalidTarget', `--selector is not valid: ${error.message}`) : error;
    });
  if (name === undefined) return [];
  const likeliest = await client.get(addressOf(kind ?? 'Deployment', namespace, name));
  if (likeliest || kind) return likeliest ? [likeliest] : [];
  const others = WORKLOAD_KINDS.filter((each) => each !== 'Deployment').map((each) =>
    client.get(addressOf(each, namespace, name)).catch(ignoring(403)),
  );
  const found = (await Promise.all(others)).filter((each) => each !== undefined);
  if (found.length <= 1) return found;
  throw new Refusal(
    'InvalidTarget',
    `"${name}" is both ${found.map(titleOf).join(' and ')}. Write ${found.map(targetFor).join(' or ')}.`,
  );
}

async function notFound(session: Session, { name, kind, selector }: Target): Promise<Refusal> {
  const { namespace } = session;
  const all = (await listWorkloads(session).catch(ignoring(403))) ?? [];
  await checkNamespaceExists(session, all);
  const namesake = all.find((each) => nameOf(each) === name);
  const problem =
    name === undefined ? `No workload matches "${selector}"` : `There is no ${kind ?? 'workload'} "${name}"`;
  const choices =
    name === undefined
      ? listChoices(all.map(targetFor))
      : namesake
        ? `Did you mean ${titleOf(namesake)}?`
        : suggest(name, all.map(nameOf));
  return new Refusal('WorkloadNotFound', `${problem} in namespace "${namespace}". ${choices}`);
}

/** `workloads` are those that were found in it. */
export async function checkNamespaceExists({ client, namespace }: Session, workloads: Workload[]): Promise<void> {
  if (workloads.length > 0) return;
  await client.call({ path: `/api/v1/namespaces/${namespace}` }).catch((error: unknown) => {
    if (hasStatus(error, 404)) throw new Refusal('NamespaceNotFound', `There is no namespace "${namespace}".`);
  });
}
