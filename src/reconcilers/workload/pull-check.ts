import { problemsOf } from '../../health/pod-problems.js';
import { eventsByPod, type Verdict, withoutSeverity } from '../../health/verdict.js';
import type { Container, Draft, Pod } from '../../kube/kinds.js';
import { derivedName } from '../../kube/marks.js';
import { addressOf, keyOf } from '../../kube/objects.js';
import { containersOf, hasPulledImages, isLive } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import { orphanLabels, type WorkloadView } from './view.js';

const WHY = 'checking that the images can be pulled';
/** Problems that only the stopping of an old pod may solve. */
const NO_ROOM = ['QuotaExceeded', 'Unschedulable', 'VolumeNotAttached'];

/**
 * A small, locked-down pod fits most quotas and policies. Where a LimitRange or a policy refuses it, one with
 * the workload's own resources and security settings is tried.
 */
const SHAPES = ['small', 'own'] as const;
type Shape = (typeof SHAPES)[number];

/** Waits for proof that the new images exist: from a new pod, or from the pull check if none finds room. */
export function awaitImages(view: WorkloadView, verdict: Verdict): Obstacle | undefined {
  if (view.newPods.some(hasPulledImages)) return undefined;
  const isBlocked = verdict.problems.some(({ reason }) => NO_ROOM.includes(reason));
  return isBlocked ? checkPull(view) : (verdict.obstacle ?? waitFor('controller', WHY));
}

/** Pulls the new images with a pod that can never run them, so that a typo costs no outage. */
export function checkPull(view: WorkloadView): Obstacle | undefined {
  const { ctx, observed, release } = view;
  const pod = view.orphans.find((each) => isPullCheck(view, each));
  if (!pod) {
    const rejection = (shape: Shape): string | undefined =>
      observed.rejections?.[keyOf(addressOf('Pod', view.workload.metadata.namespace, podName(view, shape)))];
    const shape = SHAPES.find((each) => rejection(each) === undefined);
    if (shape) return ctx.write(WHY, [{ verb: 'create', object: pullCheckPod(view, shape), optional: true }]);
    return skip(view, rejection('small'));
  }
  if (hasPulledImages(pod)) return undefined;
  if (!isLive(pod)) return skip(view, pod.status?.message);

  const events = eventsByPod(observed.Event ?? []).get(pod.metadata.uid) ?? [];
  const problems = problemsOf({
    pod,
    events,
    history: view.seen.histories[pod.metadata.name] ?? {},
    thresholds: release.settings,
  });
  const pulls = problems.filter(({ reason }) => reason === 'ImagePullFailed');
  const fatal = pulls.find((problem) => problem.fatal === 'now');
  if (fatal) return fail(withoutSeverity(fatal));
  for (const { message, detail } of pulls) ctx.warn(`${message}: ${detail}`);
  // Our own containers are meant to fail. One that a webhook has injected may hold them up for ever.
  const isOwn = (name?: string): boolean => containersOf(view.spec.template.spec).some((each) => each.name === name);
  const blocked = problems.find(({ reason, container }) => reason === 'ContainerConfigInvalid' || !isOwn(container));
  if (blocked && pulls.length === 0 && ctx.lasted('pull check blocked', release.settings.blockedTimeout))
    return skip(view, blocked.detail ?? blocked.message);
  return waitFor('pods', WHY, pulls[0] && withoutSeverity(pulls[0]));
}

export function isPullCheck(view: WorkloadView, pod: Pod): boolean {
  return SHAPES.some((shape) => pod.metadata.name === podName(view, shape));
}

export function removePullCheck(view: WorkloadView): void {
  view.ctx.writes.push(...view.orphans.filter((pod) => isPullCheck(view, pod)).map(remove));
}

/** People choose Recreate because there is no room for one more pod, so no room must not stop a release. */
function skip({ ctx }: WorkloadView, cause = 'its pod ended early'): undefined {
  return ctx.warn(`going on without checking that the images can be pulled: ${cause}`);
}

function podName({ workload, release }: WorkloadView, shape: Shape): string {
  // Workloads of different kinds may share a name.
  const kind = workload.kind.slice(0, 2).toLowerCase();
  return derivedName(workload.metadata.name, `pull-${release.key}-${kind}${SHAPES.indexOf(shape)}`, 63);
}

function pullCheckPod(view: WorkloadView, shape: Shape): Draft<'Pod'> {
  const { spec } = view.spec.template;
  const { imagePullSecrets, serviceAccountName, nodeName, nodeSelector, tolerations, runtimeClassName, os } = spec;
  const locked = {
    runAsNonRoot: true,
    runAsUser: 65534,
    runAsGroup: 65534,
    seccompProfile: { type: 'RuntimeDefault' },
  };
  return {
    kind: 'Pod',
    metadata: {
      name: podName(view, shape),
      namespace: view.workload.metadata.namespace,
      labels: { ...orphanLabels(view), 'sidecar.istio.io/inject': 'false' },
      annotations: { 'linkerd.io/inject': 'disabled' },
      ownerReferences: [{ ...view.release.record, controller: true }],
    },
    spec: {
      ...{ imagePullSecrets, serviceAccountName, nodeName, nodeSelector, tolerations, runtimeClassName, os },
      affinity: spec.affinity?.nodeAffinity && { nodeAffinity: spec.affinity.nodeAffinity },
      securityContext: shape === 'small' ? locked : spec.securityContext,
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      containers: containersOf(spec).map((container) => inert(container, shape)),
    },
  };
}

function inert({ name, image, imagePullPolicy, resources, securityContext }: Container, shape: Shape): Container {
  const common = { name, image, imagePullPolicy, command: ['/kube-rollout/pull-check/does-not-exist'] };
  if (shape === 'own')
    return { ...common, resources: { requests: resources?.requests, limits: resources?.limits }, securityContext };
  return {
    ...common,
    resources: { requests: { cpu: '1m', memory: '4Mi' }, limits: { cpu: '200m', memory: '32Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  };
}
