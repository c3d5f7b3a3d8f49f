import { referencesOf } from '../../kube/config-references.js';
import { HASH_LABEL, HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, type Deployment, isObserved, type PodTemplate, type ReplicaSet } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { edit, returnFields, type Write } from '../../kube/writes.js';
import type { ReconcileContext } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { describeHold, holdOn, removeHold } from '../workload/annotations.js';
import type { InstallView } from '../workload/driver.js';
import { once } from '../workload/view.js';
import { removeTwins } from './hand-over.js';
import { patchDeployment } from './patch.js';
import { isScaledUp, revisionsOf } from './revisions.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const WHY = 'pointing the template at the original configuration';

/**
 * The tested pods read copies of the configuration, and every later pod must read the originals. A ReplicaSet
 * keeps its pods when its template changes, so both templates are rewritten while the Deployment is paused.
 */
export function writeFinalTemplate(view: View): Obstacle | undefined {
  const { finalTemplate: template, cause } = view.spec;
  const { fresh, deployment, ctx } = view;
  if (!template) return undefined;
  return once(
    view,
    'final',
    () =>
      removeTwins(view, template, WHY) ??
      patchDeployment(view, WHY, { paused: true, version: { template, cause } }) ??
      awaitWrites(ctx, fresh && following(fresh, deployment, fingerprint(template))),
  );
}

/** The same for a Deployment that the release has created, which has one revision and nothing to give back. */
export function writeFinalTemplateOfNew(
  deployment: Deployment,
  template: PodTemplate,
  { observed, ctx, release }: InstallView,
): Waiting | undefined {
  const [current] = revisionsOf(deployment, observed.ReplicaSet ?? []);
  if (!current) return CONTROLLER_BEHIND;
  const pause = (isHeld: boolean, wanted = deployment.spec.template): Waiting | undefined => {
    const writes = edit(deployment, (draft) => {
      Object.assign(draft.spec, { paused: isHeld || undefined, template: wanted });
      annotate(draft, { [HELD_ANNOTATION]: isHeld ? describeHold(release.id, deployment) : undefined });
    });
    return ctx.write(WHY, writes);
  };
  if (holdOn(deployment)) return awaitWrites(ctx, following(current, deployment, undefined)) ?? pause(false);
  const originals = referencesOf(template).map(({ name }) => name);
  if (referencesOf(deployment.spec.template).some(({ name }) => !originals.includes(name)))
    return pause(true, template);
  if (!isObserved(deployment)) return CONTROLLER_BEHIND;
  return ctx.write(WHY, removeHold(current)) ?? ctx.write(WHY, returnFields(current));
}

/** For a run that was killed between the two templates, and then lost its record. Nothing is returned once they agree. */
export function completeFinalTemplate(deployment: Deployment, revisions: ReplicaSet[]): Write[] | undefined {
  const { paused, template } = deployment.spec;
  const current = revisions
    .filter(isScaledUp)
    .find(({ spec }) => withoutNames(spec.template) === withoutNames(template));
  if (!paused || !current || holdOn(deployment)?.template !== fingerprint(template)) return undefined;
  return following(current, deployment, fingerprint(template));
}

function withoutNames(template: PodTemplate): string {
  const anonymous = structuredClone(template);
  for (const reference of referencesOf(anonymous)) reference.rename('');
  return fingerprint(anonymous);
}

/**
 * The next writes that give a ReplicaSet the template of its paused Deployment: none while it waits, and `undefined`
 * when done. The controller copies the hold, which names `version`, to the ReplicaSet that it takes for current.
 * Were the Deployment resumed before that, the controller would make another ReplicaSet.
 */
function following(
  replicaSet: ReplicaSet,
  { spec: { template } }: Deployment,
  version: string | undefined,
): Write[] | undefined {
  const hold = holdOn(replicaSet);
  if (fingerprint(replicaSet.spec.template) === fingerprint(template))
    return hold && hold.template === version ? undefined : [];
  const labels = {
    ...template.metadata.labels,
    [HASH_LABEL]: replicaSet.spec.template.metadata.labels[HASH_LABEL] ?? '',
  };
  return edit(replicaSet, (draft) => {
    draft.spec.template = { ...template, metadata: { ...template.metadata, labels } };
  });
}

function awaitWrites(ctx: ReconcileContext, writes: Write[] | undefined): Waiting | undefined {
  return writes && (ctx.write(WHY, writes) ?? CONTROLLER_BEHIND);
}
