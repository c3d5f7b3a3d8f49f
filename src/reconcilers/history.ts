import { klona } from 'klona/json';
import type { Client } from '../kube/client.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { fingerprint } from '../kube/pod-template.js';
import type { Ending } from '../model/reconciler.js';
import { listChoices, Refusal } from '../refusal.js';
import { drivers } from './registry.js';
import { type LastRelease, lastReleaseOf, releaseBehind } from './workload/annotations.js';
import type { Revision } from './workload/driver.js';

export interface PastRevision extends Revision {
  isCurrent: boolean;
  /** How its last release ended. Null if that was not one of ours. */
  outcome: Ending | null;
}

/** The oldest first. */
export async function historyOf(client: Client, workload: Workload): Promise<PastRevision[]> {
  const revisions = await drivers[workload.kind].revisions(client, workload);
  const outcomes = outcomesIn([...revisions.map(({ lastRelease }) => lastRelease), lastReleaseOf(workload)]);
  const current = revisions.findLast(({ template }) => fingerprint(template) === fingerprint(workload.spec.template));
  return revisions.map((revision) => ({
    ...revision,
    isCurrent: revision === current,
    outcome: outcomes.get(fingerprint(revision.template)) ?? null,
  }));
}

/** `kubectl rollout undo` gives a Deployment the annotations of an old ReplicaSet, so a later one may know more. */
function outcomesIn(annotations: (LastRelease | undefined)[]): Map<string, Ending> {
  const own = annotations.at(-1)?.startedAt ?? '';
  const later = annotations
    .filter((each) => (each?.startedAt ?? '') > own)
    .sort((a, b) => (a?.startedAt ?? '').localeCompare(b?.startedAt ?? ''));
  return new Map([...annotations, ...later].flatMap((each) => each?.versions ?? []));
}

export interface Past {
  workload: Workload;
  history: PastRevision[];
}

/**
 * The workloads whose templates were changed last, and by which release. Changes that others have made since our
 * last release count as one. Nothing if none of them was ever changed.
 */
export function latestChange(all: Past[]): { id?: string; workloads: Workload[] } | undefined {
  const changes = all
    .filter(({ history }) => history.length > 1)
    .map(({ workload, history }) => {
      const [release, current] = [releaseBehind(workload), history.find(({ isCurrent }) => isCurrent)];
      const at = Date.parse(release?.startedAt ?? current?.createdAt ?? '') || 0;
      return { workload, release, at, isOurs: current?.outcome === 'succeeded' };
    })
    .sort((a, b) => a.at - b.at);
  const latest = changes.findLast(({ release }) => release);
  // A revision's time is in whole seconds.
  const since = changes.filter(({ release, at }) => !release && at + 1000 > (latest?.at ?? 0));
  const byOthers = since.filter(({ isOurs, at }) => !latest || (!isOurs && at > latest.at));
  if (byOthers.length > 0) return { workloads: byOthers.map(({ workload }) => workload) };
  if (!latest) return undefined;
  const together = changes.filter(({ release, at }) => release?.id === latest.release?.id && at === latest.at);
  // Before `changedBy`, a failure made a workload forget which release had brought its template.
  const forgotten = since.filter(({ isOurs }) => isOurs);
  return { id: latest.release?.id, workloads: [...together, ...forgotten].map(({ workload }) => workload) };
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
  if (number !== undefined) return klona(revisionNumbered(number, history, workload));
  const others = history.filter(({ isCurrent }) => !isCurrent);
  const found = others.findLast(({ outcome }) => outcome !== 'failed' && outcome !== 'aborted');
  if (found) return klona(found);
  const remedy =
    others.length > 0
      ? ` that worked. To go to one that was rolled back, pass --to-revision ${others.at(-1)?.number}`
      : '';
  throw new Refusal('RevisionNotFound', `${titleOf(workload)} has no earlier revision${remedy}.`);
}
