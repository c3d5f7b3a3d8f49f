import type { Client } from '../kube/client.js';
import { titleOf, type Workload } from '../kube/objects.js';
import type { Ending } from '../member/member.js';
import { listChoices, Refusal } from '../refusal.js';
import { lastReleaseOf } from './annotations.js';
import type { Revision } from './driver.js';
import { drivers } from './drivers.js';
import { fingerprint } from './template.js';

export interface PastRevision extends Revision {
  isCurrent: boolean;
  /** How its last release ended. Null if that was not one of ours. */
  outcome: Ending | null;
}

/** The oldest first. */
export async function historyOf(client: Client, workload: Workload): Promise<PastRevision[]> {
  const outcomes = new Map(lastReleaseOf(workload)?.versions);
  const revisions = await drivers[workload.kind].revisions(client, workload);
  const current = revisions.findLast(({ template }) => fingerprint(template) === fingerprint(workload.spec.template));
  return revisions.map((revision) => ({
    ...revision,
    isCurrent: revision === current,
    outcome: outcomes.get(fingerprint(revision.template)) ?? null,
  }));
}

export function revisionNumbered(number: number, history: PastRevision[], workload: Workload): PastRevision {
  const found = history.find((each) => each.number === number);
  if (found) return found;
  const choices = listChoices(history.map((each) => String(each.number)));
  throw new Refusal('RevisionNotFound', `${titleOf(workload)} has no revision ${number}. ${choices}`);
}

/** A release that was rolled back leaves its revision as the previous one, and that is not where anyone means to go. */
export async function earlierRevision(client: Client, workload: Workload, number?: number): Promise<Revision> {
  const history = await historyOf(client, workload);
  if (number !== undefined) return structuredClone(revisionNumbered(number, history, workload));
  const others = history.filter(({ isCurrent }) => !isCurrent);
  const found = others.findLast(({ outcome }) => outcome !== 'failed' && outcome !== 'aborted');
  if (found) return structuredClone(found);
  const remedy =
    others.length > 0
      ? ` that worked. To go to one that was rolled back, pass --to-revision ${others.at(-1)?.number}`
      : '';
  throw new Refusal('RevisionNotFound', `${titleOf(workload)} has no earlier revision${remedy}.`);
}
