import { LAST_RELEASE_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { annotating, remove, returnFields, type Write } from '../../kube/writes.js';
import type { Ending, Obstacle } from '../../model/reconciler.js';
import { previewOf } from '../../services/preview.js';
import { returnServiceFields } from '../../services/services.js';
import { removeHold } from '../workload/annotations.js';
import { awaitUnpublished, releaseDeployment, unpinAll } from './patch.js';
import { revisionWith } from './revisions.js';
import { awaitDetachedGone } from './shrinking.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const WHY = 'cleaning up';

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

function removePreview({ observed, deployment, release }: View): Write[] {
  const preview = previewOf(deployment, observed.Service);
  return preview?.metadata.labels?.[RELEASE_LABEL] === release.key ? [remove(preview)] : [];
}

/** The ReplicaSets' watch may be behind the Deployment's, and not yet show a hold that the controller has copied. */
function awaitCopiedAnnotations({ deployment, revisions }: View): Obstacle | undefined {
  const current = revisionWith(deployment.spec.template, revisions) ?? deployment;
  const [own, copied] = [deployment, current].map(({ metadata }) => metadata.annotations?.[LAST_RELEASE_ANNOTATION]);
  return own === undefined || own === copied ? undefined : CONTROLLER_BEHIND;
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
