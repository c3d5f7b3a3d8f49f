import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import { annotate, nameOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { edit, remove, returnFields, type Write } from '../../kube/writes.js';
import { describeEnding, type Hold, holdOn } from '../workload/annotations.js';
import { ON_DELETE, partitionOf } from './kind.js';
import { type DesiredFields, grant } from './patch.js';
import { describeRevision, versionOf } from './revisions.js';
import { isUp, type Roster } from './roster.js';
import { podsToStop } from './turnover.js';

/** Frees a workload whose release has lost its record: the next writes, none while it waits, nothing when done. */
export function freeingWrites(roster: Roster, id: string): Write[] | undefined {
  const { workload, kind } = roster;
  const hold = holdOn(workload);
  if (!hold) return roster.isCaughtUp ? unlessEmpty(returnFields(workload)) : [];
  const desired: DesiredFields = {
    strategy: hold.updateStrategy,
    replicas: sizeOf(roster, hold),
    whenScaled: hold.retainsClaims ? 'Delete' : undefined,
  };
  return (
    undoingWrites(roster, hold) ??
    edit(workload, (draft) => {
      grant(kind, draft, desired);
      const last = describeEnding({ id }, 'aborted', { before: workload });
      annotate(draft, { [HELD_ANNOTATION]: undefined, [LAST_RELEASE_ANNOTATION]: last });
    })
  );
}

/** Were the strategy simply given back, the controller would roll the aborted version out to every pod. */
function undoingWrites(roster: Roster, hold: Hold): Write[] | undefined {
  const { workload, kind, slots } = roster;
  const { from = '', to } = hold.undo ?? {};
  const earlier = roster.revisions.find((each) => nameOf(each) === to);
  const isOurs = earlier && [from, versionOf(earlier)].includes(fingerprint(workload.spec.template));
  if (!isOurs || versionOf(earlier) === from) return undefined;
  const own = hold.updateStrategy ?? {};
  // The release may have kept to a rolling update because of a partition, or because OnDelete is denied.
  const strategy = kind.strategyOf(workload).type === 'OnDelete' && partitionOf(own) === 0 ? ON_DELETE : own;
  const { template, cause } = describeRevision(earlier);
  const version = earlier === roster.current ? undefined : { template, cause: cause ?? undefined };
  const writes = edit(workload, (draft) => grant(kind, draft, { version, strategy, replicas: sizeOf(roster, hold) }));
  if (writes.length > 0 || !roster.isCaughtUp) return writes;
  const due = roster.replaceable(own).filter((pod) => roster.runs(pod, from));
  return due.length > 0 || !slots.every(isUp)
    ? podsToStop(roster, due, strategy.type === 'OnDelete' ? 1 : 0).map(remove)
    : undefined;
}

function sizeOf({ workload }: Roster, hold: Hold): number | undefined {
  const replicas = workload.spec.replicas;
  return (replicas ?? 0) > partitionOf(hold.updateStrategy ?? {}) ? replicas : hold.replicas;
}

function unlessEmpty(writes: Write[]): Write[] | undefined {
  return writes.length > 0 ? writes : undefined;
}
