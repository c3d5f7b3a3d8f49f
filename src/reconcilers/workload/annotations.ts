import { z } from 'zod';
import { overwrite } from '../../apply/dry-run.js';
import type {
  Address,
  AnyObject,
  DeploymentStrategy,
  PodTemplate,
  UpdateStrategy,
  Workload,
} from '../../kube/kinds.js';
import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION, readAnnotation } from '../../kube/marks.js';
import { annotate, isDeleted, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { annotating, edit, type Write } from '../../kube/writes.js';
import { targetFor } from '../../manifests/target.js';
import type { Ending, Failure, ReleaseFacts } from '../../model/reconciler.js';
import { viaSchema } from '../../model/steps.js';
import { opaque } from '../../model/stored.js';
import { Refusal } from '../../refusal.js';

const MOST_VERSIONS = 20;

const hold = z.object({
  id: z.string(),
  workload: z.string(),
  /** For the person who finds it. */
  note: z.string(),
  /** What to give back if the release's record is lost. */
  replicas: z.number().optional(),
  strategy: z.custom<DeploymentStrategy>().optional(),
  updateStrategy: z.custom<UpdateStrategy>().optional(),
  retainsClaims: z.boolean().optional(),
  /** The fingerprint of the new template, and the name of the ControllerRevision to go back to. */
  undo: z.object({ from: z.string(), to: z.string() }).optional(),
  /** The fingerprint of the template that the release last wrote. */
  template: z.string().optional(),
  /** The routes that it may have changed. */
  routes: z.array(z.string()).optional(),
  routers: viaSchema.shape.routers,
  /** The release writes plain objects too. */
  writesObjects: z.literal(true).optional(),
  /** On a candidate: the Services that it may pin. */
  services: z.array(z.string()).optional(),
  /** A resourceVersion, which makes the annotation differ when a controller has to be woken. */
  touchedAt: z.string().optional(),
});
const outcome = z.enum(['succeeded', 'aborted', 'failed']);
const lastRelease = z.object({
  id: z.string(),
  outcome,
  startedAt: z.string().optional(),
  /** Why it was rolled back. Only a detached release says, since nobody has seen its output. */
  cause: opaque<Failure>({ reason: z.string(), message: z.string(), logs: z.array(z.string()).optional() }).optional(),
  /** How recent templates fared, by fingerprint, oldest first. The `edit` role cannot mark every kind of revision. */
  versions: z.array(z.tuple([z.string(), outcome])).optional(),
  /** The last release that gave it another template, and that template's fingerprint. Null if none has. */
  changedBy: z.object({ id: z.string(), startedAt: z.string().optional(), version: z.string() }).nullish(),
});

export type Hold = z.infer<typeof hold>;
export type LastRelease = z.infer<typeof lastRelease>;

export function describeHold(id: string, workload: Address, details: Partial<Hold> = {}): string {
  const note = `Changed by a release under way. To free it: rollout abort ${targetFor(workload)} -n ${workload.metadata.namespace}`;
  return JSON.stringify({ id, workload: titleOf(workload), note, ...details } satisfies Hold);
}

export function holdOn(object: AnyObject): Hold | undefined {
  return readAnnotation(object, HELD_ANNOTATION, hold);
}

export function removeHold(object: AnyObject): Write[] {
  return annotating(object, { [HELD_ANNOTATION]: undefined });
}

/** The write that gives a workload its own fields back, and swaps the hold for what `describeEnding` has said. */
export function releasing<W extends Workload>(workload: W, ending: string, giveBack: (draft: W) => void): Write[] {
  return edit(workload, giveBack, { [HELD_ANNOTATION]: undefined, [LAST_RELEASE_ANNOTATION]: ending });
}

/** For a dry run: the write that makes a change to one of a workload's objects, and marks that as held. */
export function holding<T extends AnyObject>(
  object: T,
  id: string,
  workload: Address,
  change: (draft: T) => void,
): Write {
  return overwrite(object, (draft) => {
    change(draft);
    annotate(draft, { [HELD_ANNOTATION]: describeHold(id, workload) });
  });
}

/** For a workload that no record lists, so that a `hold` on it is of a release whose record is gone. */
export function checkNotHeld(workload: Workload, hold: Hold | undefined): void {
  const title = titleOf(workload);
  if (isDeleted(workload)) throw new Refusal('WorkloadNotFound', `${title} is being deleted.`);
  if (!hold) return;
  throw new Refusal('RecordLost', `Release ${hold.id} still holds ${title}, and its record is gone. Free it first.`, [
    `rollout abort ${targetFor(workload)}`,
  ]);
}

export function lastReleaseOf(workload: AnyObject): LastRelease | undefined {
  return readAnnotation(workload, LAST_RELEASE_ANNOTATION, lastRelease);
}

/** The value of the one annotation that stays. `before` is the workload as the release found it. */
export function describeEnding(
  { id, startedAt, cause }: Pick<ReleaseFacts, 'id'> & Partial<ReleaseFacts>,
  ending: Ending,
  { before, template }: { before: Workload; template?: PodTemplate },
): string {
  const versions = new Map(lastReleaseOf(before)?.versions);
  const version = template && fingerprint(template);
  // A rollback says nothing against the version that it returns to, nor an abort against one that has worked.
  const isCleared =
    version === fingerprint(before.spec.template) ||
    (ending === 'aborted' && versions.get(version ?? '') === 'succeeded');
  if (version && (ending === 'succeeded' || !isCleared)) {
    versions.delete(version);
    versions.set(version, ending);
  }
  const isChange = version && ending === 'succeeded' && version !== fingerprint(before.spec.template);
  return JSON.stringify({
    ...{ id, outcome: ending, startedAt, cause: cause?.() },
    versions: [...versions].slice(-MOST_VERSIONS),
    changedBy: isChange ? { id, startedAt, version } : (releaseBehind(before) ?? null),
  } satisfies LastRelease);
}

/** The release that gave the workload the template that it has, unless someone else did. */
export function releaseBehind(workload: Workload): NonNullable<LastRelease['changedBy']> | undefined {
  const last = lastReleaseOf(workload);
  if (!last) return undefined;
  const { id, startedAt, outcome, versions } = last;
  // An annotation from before `changedBy` tells of the last release alone.
  const inferred = outcome === 'succeeded' ? { id, startedAt, version: versions?.at(-1)?.[0] ?? '' } : undefined;
  const release = last.changedBy === undefined ? inferred : last.changedBy;
  return release?.version === fingerprint(workload.spec.template) ? release : undefined;
}
