import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { type Deployment, nameOf, titleOf } from '../kube/objects.js';
import { assignImages, type ImageChange } from '../manifests/image.js';
import { parseOptions } from '../plan/options.js';
import { commit, type Plan, replace, usesCandidate, verify } from '../plan/steps.js';
import type { Strategy } from '../plan/strategy.js';
import { Refusal } from '../refusal.js';
import { type Prepared, prepare } from '../workloads/deployment/prepare.js';
import { imagesOf } from '../workloads/deployment/revisions.js';
import type { Subject } from '../workloads/deployment/state.js';
import { warningsFor } from '../workloads/deployment/warnings.js';
import { command } from './conclusion.js';
import { type Order, settingsOf } from './holding.js';
import { isGoingBack, type ReleaseRecord } from './record.js';
import type { Session } from './session.js';
import { checkId, type Survey } from './survey.js';

export interface ReleaseOrder extends Order {
  strategy: Strategy;
  changes: ImageChange[];
  message?: string;
  services: string[];
  /** Abort another release that is under way. */
  replace: boolean;
  dryRun: boolean;
  allowGitops: boolean;
}

/** A release that has been checked, and not begun. */
export interface Proposal {
  key: string;
  plan: Plan;
  /** The workloads to release, and those that are already as wanted. */
  members: Prepared[];
  unchanged: Prepared[];
  warnings: { workload: string; text: string }[];
}

export function planOf(order: ReleaseOrder): Plan {
  settingsOf(order);
  return order.strategy.plan(parseOptions(order.strategy.options, order.options));
}

/** What to start, or nothing if the release under way is the one asked for. */
export async function consider(
  session: Session,
  order: ReleaseOrder,
  { deployments, record }: Survey,
): Promise<Proposal | undefined> {
  if (!record) return propose(session, order, deployments, false);
  const { state } = record;
  const isSame = state.strategy === order.strategy.name && isSameChange(order, deployments, record);
  // A release that has failed is undone and tried afresh: a new process would not know what it had seen.
  if (isSame && !isGoingBack(state) && state.phase !== 'halted') {
    checkId(record, order.id);
    return undefined;
  }
  if (order.changes.length > 0 && (order.replace || isSame)) return propose(session, order, deployments, true);
  const images = [...new Set(state.members.flatMap((member) => Object.values(member.images)))].join(', ');
  const next = [...(state.phase === 'paused' ? [command('promote', state)] : []), command('abort', state)];
  const message = `Release ${state.id} (${state.strategy} of ${images}) is under way. End it first, or pass --replace with a change to abort it.`;
  throw new Refusal('ReleaseUnderWay', message, next);
}

function isSameChange({ changes }: ReleaseOrder, deployments: Deployment[], { state }: ReleaseRecord): boolean {
  if (changes.length === 0) return true;
  return deployments.every((deployment) => {
    const { template } = deployment.spec;
    const images = assignImages(changes, template.spec, titleOf(deployment));
    const member = state.members.find(({ name }) => name === nameOf(deployment));
    // A workload that had the images already was left out of the release.
    const isThere = Object.entries(images).every(([name, image]) => imagesOf(template)[name] === image);
    return member ? isDeepStrictEqual(member.images, images) : isThere;
  });
}

export async function propose(
  session: Session,
  order: ReleaseOrder,
  deployments: Deployment[],
  isReplacing: boolean,
): Promise<Proposal> {
  if (order.changes.length === 0)
    throw new Refusal('NoChange', 'No release is under way, so say what to release: --image [CONTAINER=]REF.');
  const asked = planOf(order);
  const key = randomBytes(5).toString('hex');
  const intent = {
    ...order,
    key,
    plan: asked,
    strategy: order.strategy.name,
    isAmongOthers: deployments.length > 1,
    isReplacing,
  };
  const prepared = await pMap(deployments, (deployment) => prepare(session.client, deployment, intent), {
    concurrency: 8,
  });
  const members = prepared.filter(({ state }) => state !== 'unchanged');
  const plan = withFallback(
    asked,
    members.map(({ subject }) => subject),
  );
  const warnings = await pMap(
    members,
    async (member) => {
      const fallback =
        member.fallback && member.state === 'changed' ? [`${member.fallback}, so it gets a rolling update`] : [];
      const texts = [...fallback, ...(await warningsFor(session.client, member, plan))];
      return texts.map((text) => ({ workload: titleOf(member.subject.before), text }));
    },
    { concurrency: 8 },
  );
  return {
    key,
    plan,
    members,
    unchanged: prepared.filter(({ state }) => state === 'unchanged'),
    warnings: warnings.flat(),
  };
}

/** Workloads that cannot run a candidate get a rolling update just before the commit. */
export function withFallback(plan: Plan, subjects: Subject[]): Plan {
  if (!usesCandidate(plan) || subjects.every(({ candidate }) => candidate)) return plan;
  const limits = plan.findLast((step) => step.kind === 'shift')?.limits;
  const lead = subjects.some(({ candidate }) => candidate) ? plan.slice(0, -1) : [];
  return [...lead, replace('rolling', limits), verify(), commit()];
}
