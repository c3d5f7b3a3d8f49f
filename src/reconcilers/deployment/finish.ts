import { LAST_RELEASE_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { annotating, remove, returnFields, type Write } from '../../kube/writes.js';
import type { Ending, Obstacle, Waiting } from '../../model/reconciler.js';
import { previewOf } from '../../services/preview.js';
import { returnServiceFields } from '../../services/services.js';
import { removeHold } from '../workload/annotations.js';
import { awaitUnpublished, releaseDeployment, unpinAll } from './patch.js';
import { refusalOf } from './revisions.js';
import { awaitDetachedGone } from './shrinking.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const WHY = 'cleaning up';
/** Longer than the runner waits for a controller before it reads the watched objects again. */
const COPY_MS = 10_000;

/** Leaves no trace but the last release's annotation. The losing side's pods are all stopping by now. */
export function finish(view: View, ending: Ending): Obstacle | undefined {
  const { ctx } = view;
  return (
    ctx.write(WHY, removePreview(view)) ??
    awaitUnpublished(view) ??
    unpinAll(view, WHY) ??
    awaitDetachedGone(view) ??
    releaseDeployment(view, ending) ??
    view.awaitController() ??
    awaitCopiedAnnotations(view) ??
    // The controller copies a Deployment's annotations to its ReplicaSets, and `kubectl rollout undo` copies them back.
    ctx.write(WHY, view.revisions.flatMap(removeHold)) ??
    (ending === 'succeeded' ? undefined : ctx.write(WHY, shareLastRelease(view))) ??
    ctx.write(WHY, returnAllFields(view))
  );
}

/**
 * The watch of ReplicaSets may be behind that of Deployments, and not yet show a copied hold, or the ReplicaSet that has
 * it. The controller copies the last release's annotation after any hold, so once that shows, every hold does. No
 * release fails for want of it.
 */
function awaitCopiedAnnotations({ deployment, current, ctx }: View): Waiting | undefined {
  const [own, copied] = [deployment, current].map((each) => each?.metadata.annotations?.[LAST_RELEASE_ANNOTATION]);
  const getsNoReplicaSet = !current && (deployment.spec.paused || refusalOf(deployment));
  if (getsNoReplicaSet || copied === own || ctx.lasted('copy of the annotations', COPY_MS)) return undefined;
  return { ...CONTROLLER_BEHIND, ownDeadline: true };
}

function removePreview({ observed, deployment, release }: View): Write[] {
  const preview = previewOf(deployment, observed.Service);
  return preview?.metadata.labels?.[RELEASE_LABEL] === release.key ? [remove(preview)] : [];
}

/** Or `kubectl rollout undo` would bring back an annotation that does not know of this failure. */
function shareLastRelease({ deployment, revisions }: View): Write[] {
  const last = deployment.metadata.annotations?.[LAST_RELEASE_ANNOTATION];
  return revisions.flatMap((each) => annotating(each, { [LAST_RELEASE_ANNOTATION]: last }));
}

function returnAllFields({ deployment, spec, revisions, switched }: View): Write[] {
  return [
    ...returnFields(deployment, spec.before.metadata.managedFields),
    ...returnServiceFields(spec.services, switched),
    ...revisions.flatMap((replicaSet) => returnFields(replicaSet)),
  ];
}
