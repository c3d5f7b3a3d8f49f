import { referencesOf } from '../../kube/config-references.js';
import { HASH_LABEL, HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, type Deployment, isObserved, type PodTemplate, type ReplicaSet } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { edit, returnFields, type Write } from '../../kube/writes.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { describeHold, holdOn } from '../workload/annotations.js';
import type { InstallView } from '../workload/driver.js';
import { removeCopiedHold } from './finish.js';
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
  // The controller copies annotations to the ReplicaSet that it takes for current. Until then it would make another.
  const isRecognised = !fresh || holdOn(fresh)?.template === fingerprint(template);
  return view.once(
    'final',
    () =>
      removeTwins(view, template, WHY) ??
      patchDeployment(view, WHY, { paused: true, version: { template, cause } }) ??
      ctx.write(WHY, fresh ? giveTemplate(fresh, deployment.spec.template) : []) ??
      (isRecognised ? undefined : CONTROLLER_BEHIND),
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
  const hold = (object: Deployment, isHeld: boolean): void => {
    object.spec.paused = isHeld || undefined;
    annotate(object, { [HELD_ANNOTATION]: isHeld ? describeHold(release.id, deployment) : undefined });
  };
  const write = (change: (draft: Deployment) => void): Waiting | undefined => ctx.write(WHY, edit(deployment, change));
  if (holdOn(deployment)) {
    return (
      ctx.write(WHY, giveTemplate(current, deployment.spec.template)) ??
      (holdOn(current) ? write((draft) => hold(draft, false)) : CONTROLLER_BEHIND)
    );
  }
  if (
    referencesOf(deployment.spec.template).some(
      ({ name }) => !referencesOf(template).some((each) => each.name === name),
    )
  ) {
    return write((draft) => {
      hold(draft, true);
      draft.spec.template = template;
    });
  }
  if (!isObserved(deployment)) return CONTROLLER_BEHIND;
  return ctx.write(WHY, removeCopiedHold(current)) ?? ctx.write(WHY, returnFields(current));
}

/** For a run that was killed between the two templates, and then lost its record. Nothing is returned once they agree. */
export function completeFinalTemplate(deployment: Deployment, revisions: ReplicaSet[]): Write[] | undefined {
  const { paused, template } = deployment.spec;
  const current = revisions
    .filter(isScaledUp)
    .find(({ spec }) => withoutNames(spec.template) === withoutNames(template));
  if (!paused || !current || holdOn(deployment)?.template !== fingerprint(template)) return undefined;
  const writes = giveTemplate(current, template);
  return writes.length > 0 || holdOn(current)?.template !== fingerprint(template) ? writes : undefined;
}

function withoutNames(template: PodTemplate): string {
  const anonymous = structuredClone(template);
  for (const reference of referencesOf(anonymous)) reference.rename('');
  return fingerprint(anonymous);
}

function giveTemplate(replicaSet: ReplicaSet, template: PodTemplate): Write[] {
  if (fingerprint(replicaSet.spec.template) === fingerprint(template)) return [];
  const labels = {
    ...template.metadata.labels,
    [HASH_LABEL]: replicaSet.spec.template.metadata.labels[HASH_LABEL] ?? '',
  };
  return edit(replicaSet, (draft) => {
    draft.spec.template = { ...template, metadata: { ...template.metadata, labels } };
  });
}
