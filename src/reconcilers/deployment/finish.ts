import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { annotate, nameOf, type ReplicaSet, type Service } from '../../kube/objects.js';
import { edit, remove, returnFields, type Write } from '../../kube/writes.js';
import type { Ending, Obstacle } from '../../model/reconciler.js';
import { previewName } from '../../services/preview.js';
import { awaitUnpublished, releaseDeployment, unpinAll } from './patch.js';
import { awaitDetachedGone } from './shrinking.js';
import type { Spec } from './state.js';
import type { View } from './view.js';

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
    ctx.write(WHY, view.revisions.flatMap(removeCopiedHold)) ??
    (ending === 'succeeded' ? undefined : ctx.write(WHY, shareLastRelease(view))) ??
    ctx.write(WHY, returnAllFields(view))
  );
}

function removePreview({ observed, deployment, release }: View): Write[] {
  const name = previewName(deployment.metadata.name);
  return (observed.Service ?? [])
    .filter((each) => nameOf(each) === name && each.metadata.labels?.[RELEASE_LABEL] === release.key)
    .map(remove);
}

/** The controller copies a Deployment's annotations to its ReplicaSets, and `kubectl rollout undo` copies them back. */
export function removeCopiedHold(replicaSet: ReplicaSet): Write[] {
  return edit(replicaSet, (draft) => annotate(draft, { [HELD_ANNOTATION]: undefined }));
}

/** Or `kubectl rollout undo` would bring back an annotation that does not know of this failure. */
function shareLastRelease({ deployment, revisions }: View): Write[] {
  const last = deployment.metadata.annotations?.[LAST_RELEASE_ANNOTATION];
  return revisions.flatMap((each) => edit(each, (draft) => annotate(draft, { [LAST_RELEASE_ANNOTATION]: last })));
}

function returnAllFields({ deployment, spec, revisions, switched }: View): Write[] {
  return [
    ...returnFields(deployment, spec.before.metadata.managedFields),
    ...returnServiceFields(spec, switched),
    ...revisions.flatMap((replicaSet) => returnFields(replicaSet)),
  ];
}

export function returnServiceFields({ services }: Spec, switched: Service[]): Write[] {
  return switched.flatMap((service) =>
    returnFields(service, services.find(({ name }) => name === nameOf(service))?.managedFields),
  );
}
