import { hasStatus, ignoring } from '../kube/errors.js';
import { addressOf, type Deployment, nameOf } from '../kube/objects.js';
import type { Target } from '../manifests/target.js';
import { listChoices, Refusal, suggest } from '../refusal.js';
import { leaseAddress } from './lock.js';
import { ReleaseRecord } from './record.js';
import type { Session } from './session.js';

/** The workloads that a command is about, and the release that they are in. */
export interface Survey {
  deployments: Deployment[];
  record?: ReleaseRecord;
}

/** Without a target, and with nothing under way, there are no workloads. */
export async function survey(session: Session, target: Target, id?: string): Promise<Survey> {
  const { client, namespace } = session;
  if (target.name === undefined && target.selector === undefined) {
    const records = await ReleaseRecord.find(client, namespace);
    const named = records.filter(({ state }) => state.id === id);
    const record = theOnly(named.length > 0 ? named : records);
    return { record, deployments: await readAll(session, record?.workloadNames ?? []) };
  }
  // Workloads are read before records: a run writes its record before it touches one.
  const deployments = await findTargets(session, target);
  const owners = deployments.map(({ metadata }) => metadata.uid);
  return { deployments, record: theOnly(await ReleaseRecord.find(client, namespace, owners)) };
}

/** The target that finds the same workloads again, even once their release has ended. */
export function retarget(target: Target, { deployments }: Survey): Target {
  return target.selector === undefined ? { name: target.name ?? deployments.map(nameOf)[0] } : target;
}

/** The workloads to lock: those that were asked for, and the rest of their release. */
export async function involved(session: Session, { deployments, record }: Survey): Promise<Deployment[]> {
  const others = record?.workloadNames.filter((name) => !deployments.map(nameOf).includes(name)) ?? [];
  return [...deployments, ...(await readAll(session, others))];
}

export async function targetRequired({ client, namespace }: Session): Promise<Refusal> {
  const names = (await client.list('Deployment', namespace)).map(nameOf);
  return new Refusal(
    'TargetRequired',
    `No release is under way in namespace "${namespace}", so name a Deployment. ${listChoices(names)}`,
  );
}

export async function isLocked({ client }: Session, { deployments }: Survey): Promise<boolean> {
  return (await Promise.all(deployments.map((deployment) => client.get(leaseAddress(deployment))))).some(Boolean);
}

export function checkId({ state }: ReleaseRecord, id: string | undefined): void {
  if (id !== undefined && id !== state.id)
    throw new Refusal('WrongRelease', `The release under way is ${state.id}, not ${id}.`);
}

function theOnly(records: ReleaseRecord[]): ReleaseRecord | undefined {
  if (records.length <= 1) return records[0];
  const choices = listChoices(records.map((record) => `${record.workloadNames.join('+')} (${record.state.id})`));
  throw new Refusal('TargetRequired', `Several releases are under way, so name one workload. ${choices}`);
}

async function readAll({ client, namespace }: Session, names: string[]): Promise<Deployment[]> {
  const found = await Promise.all(names.map((name) => client.get(addressOf('Deployment', namespace, name))));
  return found.filter((deployment) => deployment !== undefined);
}

async function findTargets(session: Session, { name, selector }: Target): Promise<Deployment[]> {
  const { client, namespace } = session;
  const matching = (): Promise<Deployment[]> =>
    client.list('Deployment', namespace, { labelSelector: selector }).catch((error: unknown) => {
      throw hasStatus(error, 400) ? new Refusal('InvalidTarget', `--selector is not valid: ${error.message}`) : error;
    });
  const found = name === undefined ? await matching() : await readAll(session, [name]);
  if (found.length > 0) return found;

  const names = ((await client.list('Deployment', namespace).catch(ignoring(403))) ?? []).map(nameOf);
  if (names.length === 0 && (await isNamespaceMissing(session)))
    throw new Refusal('NamespaceNotFound', `There is no namespace "${namespace}".`);
  const problem = name === undefined ? `No Deployment matches "${selector}"` : `There is no Deployment "${name}"`;
  throw new Refusal(
    'WorkloadNotFound',
    `${problem} in namespace "${namespace}". ${name === undefined ? listChoices(names) : suggest(name, names)}`,
  );
}

function isNamespaceMissing({ client, namespace }: Session): Promise<boolean> {
  return client.call({ path: `/api/v1/namespaces/${namespace}` }).then(
    () => false,
    (error: unknown) => hasStatus(error, 404),
  );
}
