import { diffOf, hiddenIn } from '../apply/diff.js';
import { asApplied } from '../apply/last-applied.js';
import type { Session } from '../engine/session.js';
import type { Draft } from '../kube/kinds.js';
import { keyOf, titleOf } from '../kube/objects.js';
import { rolledBackAddress, rolledBackIn } from '../model/app.js';
import type { Ending } from '../model/reconciler.js';
import { imagesAmong } from '../planner/images.js';
import { AppHistory, type Revision } from '../store/app-history.js';

/** One line of a history. */
export interface PastRelease {
  /** Null for a release of an app that was rolled back. */
  revision: number | null;
  /** Of an app's release. Null if Helm made the revision. */
  id?: string | null;
  createdAt: string;
  images: Record<string, string>;
  cause: string | null;
  /** Null if rollout did not release it. */
  outcome: Ending | null;
  current: boolean;
}

const OUTCOMES: Record<string, Ending> = { deployed: 'succeeded', superseded: 'succeeded', failed: 'failed' };

/** The oldest first, with those that were rolled back. It refuses an app that has none. */
export async function releasesOfApp(
  { client, namespace }: Session,
  name: string,
  known?: AppHistory,
): Promise<PastRelease[]> {
  const app = { name, namespace };
  const [history, list] = await Promise.all([
    known ?? AppHistory.read(client, app),
    client.get(rolledBackAddress(app)),
  ]);
  const rolledBack = rolledBackIn(list);
  if (history.revisions.length + rolledBack.length === 0) await history.requireBase();
  const places = [
    ...history.revisions.map((revision) => ({ place: revision.number, release: describeRevision(revision, history) })),
    ...rolledBack.map(({ after, id, startedAt: createdAt, images, cause, outcome }) => ({
      place: after + 0.5,
      release: { revision: null, id, createdAt, images, cause, outcome, current: false },
    })),
  ];
  return places.sort((a, b) => a.place - b.place).map(({ release }) => release);
}

function describeRevision(revision: Revision, { deployed }: AppHistory): PastRelease {
  const { number, record, status } = revision;
  return {
    revision: number,
    id: revision.id ?? null,
    createdAt: new Date(Date.parse(record.info.last_deployed ?? '') || 0).toISOString(),
    images: imagesAmong(objectsIn(revision)),
    cause: record.info.description ?? null,
    outcome: OUTCOMES[status] ?? null,
    current: revision === deployed,
  };
}

function objectsIn(revision: Revision | undefined): Draft[] {
  return revision?.manifests ?? [];
}

/** How a revision differs from the one before it. */
export function changesIn(history: AppHistory, number: number): { since: number | null; diff: string[] } {
  const asked = history.numbered(number);
  const earlier = history.revisions[history.revisions.indexOf(asked) - 1];
  const [before, after] = [earlier, asked].map(
    (each) => new Map(objectsIn(each).map((object) => [keyOf(object), object])),
  );
  const diff = [...new Map([...(before ?? []), ...(after ?? [])])].flatMap(([key, object]) => {
    const [old, fresh, title] = [before?.get(key), after?.get(key), titleOf(object)];
    if (!old || !fresh) return old ? `--- ${title} (dropped)` : `+++ ${title} (new)`;
    const hunks = diffOf(
      asApplied(old).applied,
      asApplied(fresh).applied,
      hiddenIn(object, asked.isOfChart || earlier?.isOfChart),
    );
    return hunks.length > 0
      ? [`--- ${title} (revision ${earlier?.number})`, `+++ ${title} (revision ${number})`, ...hunks]
      : [];
  });
  return { since: earlier?.number ?? null, diff };
}
