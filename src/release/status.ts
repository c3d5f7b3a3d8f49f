import { ignoring } from '../kube/errors.js';
import type { Snapshot } from '../kube/mirror.js';
import { type Deployment, nameOf } from '../kube/objects.js';
import { formatSelector, widen } from '../kube/selectors.js';
import type { Failure } from '../member/member.js';
import { describeStep } from '../plan/steps.js';
import { lostHold } from '../workloads/deployment/free.js';
import { type DeploymentStatus, statusOf } from '../workloads/deployment/status.js';
import { command } from './conclusion.js';
import type { Order } from './holding.js';
import { leaseAddress } from './lock.js';
import { isGoingBack, type ReleaseState } from './record.js';
import { type Result, result } from './result.js';
import type { Session } from './session.js';
import { checkId, involved, type Survey, survey, targetRequired } from './survey.js';

export interface ReleaseStatus extends Pick<ReleaseState, 'id' | 'strategy' | 'phase' | 'startedAt'> {
  /** Counted from 1. */
  step: number;
  steps: string[];
  /** The run that holds the lock, where Leases may be read. */
  holder: string | null;
  /** By the clock of the machine that ran it. */
  lastHeardFrom: string;
  failure: Failure | null;
}

export interface Status extends Result {
  release: ReleaseStatus | null;
  workloads: DeploymentStatus[];
}

/** Needs no more than the stock `view` role. */
export async function status(session: Session, order: Pick<Order, 'target' | 'id'>): Promise<Status> {
  const found = await survey(session, order.target, order.id);
  if (found.deployments.length === 0) throw await targetRequired(session);
  const { record } = found;
  if (record) checkId(record, order.id);
  const deployments = await involved(session, found);
  const [snapshot, release] = await Promise.all([
    readAround(session, deployments),
    record && describeRelease(session, record.state, deployments),
  ]);
  const workloads = describeAll({ deployments, record }, snapshot);
  if (record && release) {
    const { state } = record;
    const verbs =
      state.phase === 'paused' ? ['promote', 'abort'] : state.phase === 'halted' ? ['abort'] : ['resume', 'abort'];
    const next = verbs.map((verb) => command(verb, state));
    const outcome = state.phase === 'paused' ? 'paused' : 'unchanged';
    return {
      ...result(outcome, state.phase === 'paused' ? 'AwaitingPromotion' : 'UnderWay', headline(state), {
        id: state.id,
        next,
      }),
      release,
      workloads,
    };
  }
  const orphan = deployments.find((each) => lostHold(each, snapshot.Service ?? []));
  const idle = orphan
    ? result('unchanged', 'RecordLost', `A release still holds deployment/${nameOf(orphan)}, and its record is gone.`, {
        next: [`rollout abort ${nameOf(orphan)}`],
      })
    : result('unchanged', 'NothingUnderWay', 'No release is under way.');
  return { ...idle, release: null, workloads };
}

export async function describeWorkloads(session: Session, found: Survey): Promise<DeploymentStatus[]> {
  return found.deployments.length > 0 ? describeAll(found, await readAround(session, found.deployments)) : [];
}

function describeAll({ deployments, record }: Survey, snapshot: Snapshot): DeploymentStatus[] {
  return deployments.map((deployment) => {
    const member = record?.state.members.find(({ name }) => name === nameOf(deployment));
    return statusOf(deployment, snapshot, member && { ...member, replicas: member.memory.replicas.own });
  });
}

async function readAround({ client, namespace }: Session, deployments: Deployment[]): Promise<Snapshot> {
  const labelSelector = formatSelector(widen(deployments.map(({ spec }) => spec.selector)));
  const [ReplicaSet, Pod, Service] = await Promise.all([
    client.list('ReplicaSet', namespace, { labelSelector }),
    client.list('Pod', namespace, { labelSelector }),
    client.list('Service', namespace),
  ]);
  return { ReplicaSet, Pod, Service };
}

async function describeRelease(
  { client }: Session,
  state: ReleaseState,
  [deployment]: Deployment[],
): Promise<ReleaseStatus> {
  const lease = deployment && (await client.get(leaseAddress(deployment)).catch(ignoring(403)));
  const { id, strategy, phase, startedAt } = state;
  return {
    ...{ id, strategy, phase, startedAt },
    step: state.place + 1,
    steps: state.plan.map(describeStep),
    holder: lease?.spec.holderIdentity ?? null,
    lastHeardFrom: lease?.spec.renewTime ?? state.updatedAt,
    failure: state.failure ?? null,
  };
}

function headline(state: ReleaseState): string {
  const where = `at step ${state.place + 1} of ${state.plan.length}`;
  const doing = { paused: `is paused ${where}`, halted: `failed ${where}, and was not rolled back` }[
    state.phase as string
  ];
  return `Release ${state.id} (${state.strategy}) ${doing ?? (isGoingBack(state) ? 'is being rolled back' : `is ${where}`)}.`;
}
