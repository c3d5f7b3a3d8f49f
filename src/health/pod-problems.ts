import type { ContainerStatus, KubeEvent, Pod } from '../kube/kinds.js';
import { conditionOf, containersOf, isLive, isReady, statusesOf } from '../kube/pods.js';
import type { Failure } from '../model/reconciler.js';
import type { Settings } from '../model/settings.js';
import type { PodHistory } from './pod-history.js';
import { type PullError, readPullError } from './pull-errors.js';

export type Thresholds = Pick<
  Settings,
  'crashLimit' | 'readyCrashLimit' | 'pullLimit' | 'pullDeniedLimit' | 'blockedTimeout'
>;

export interface Problem extends Failure {
  /** When it fails the release: at once, after `--blocked-timeout`, or only at `--timeout`. */
  fatal: 'now' | 'if-lasting' | 'at-timeout';
}

export interface PodEvidence {
  pod: Pod;
  /** This pod's events, oldest first. */
  events: KubeEvent[];
  history: PodHistory;
  thresholds: Thresholds;
}

const PULL_HINTS: Record<PullError, string> = {
  missing: 'Check the tag, and that the image was pushed before this step.',
  platform: "Build the image for the nodes' architecture.",
  signature: "Sign the image as the nodes' policy asks.",
  denied: "Check the repository's name, and the pod's imagePullSecrets.",
  transient: "Check the registry's host name, its rate limit, and that the nodes can reach it.",
};

const HOPELESS_IMAGES: Record<string, string> = {
  InvalidImageName: 'Correct the image reference.',
  ErrImageNeverPull: 'Load the image onto the nodes, or change imagePullPolicy from Never.',
  SignatureValidationFailed: PULL_HINTS.signature,
};

/** All that is wrong with one pod. */
export function problemsOf(evidence: PodEvidence): Problem[] {
  const { pod } = evidence;
  const found = isLeaving(pod)
    ? [eviction(pod)]
    : [
        ...statusesOf(pod).map(
          (status) => pullProblem(status, evidence) ?? crash(status, evidence) ?? creation(status),
        ),
        scheduling(pod) ?? setUp(evidence) ?? readiness(evidence),
      ];
  return found.flatMap((problem) => (problem ? { ...problem, pod: pod.metadata.name, node: pod.spec.nodeName } : []));
}

/** The containers of a pod that is taken away end too, and that is no crash. */
function isLeaving(pod: Pod): boolean {
  return !isLive(pod) || conditionOf(pod, 'DisruptionTarget')?.status === 'True';
}

function eviction(pod: Pod): Problem | undefined {
  const cause = conditionOf(pod, 'DisruptionTarget') ?? (pod.status?.reason ? pod.status : undefined);
  if (!cause) return undefined;
  return {
    fatal: 'at-timeout',
    reason: 'Evicted',
    message: 'a pod was evicted',
    detail: cause.message ?? cause.reason,
    hint: "Check the nodes' free resources, and whether one is being drained.",
  };
}

function pullProblem(status: ContainerStatus, { pod, events, history, thresholds }: PodEvidence): Problem | undefined {
  const { reason = '', message = '' } = status.state?.waiting ?? {};
  const image = containersOf(pod.spec).find(({ name }) => name === status.name)?.image ?? status.image;
  const failure = {
    reason: 'ImagePullFailed',
    container: status.name,
    message: `container "${status.name}" cannot pull ${image}`,
  };
  const hopeless = HOPELESS_IMAGES[reason];
  if (hopeless) return { ...failure, fatal: 'now', detail: message, hint: hopeless };
  if (!['ErrImagePull', 'ImagePullBackOff', 'RegistryUnavailable', 'ImageInspectError'].includes(reason))
    return undefined;

  const own = events.filter((event) => event.involvedObject.fieldPath?.endsWith(`{${status.name}}`));
  const failed = own.filter((event) => event.message?.startsWith('Failed to pull image'));
  const remembered = history.pulls?.[status.name];
  const words = remembered?.message ?? failed.at(-1)?.message ?? message;
  const { error, cause } = readPullError(words, image);
  const failures = Math.max(remembered?.failures ?? 1, occurrences(failed));
  const isPulling = occurrences(own.filter((event) => event.reason === 'Pulling')) > failures;
  const limits: Partial<Record<PullError, number>> = {
    denied: thresholds.pullDeniedLimit,
    transient: thresholds.pullLimit,
  };
  const limit = limits[error];
  const fatal = limit === undefined || (failures >= limit && !isPulling) ? 'now' : 'at-timeout';
  return { ...failure, fatal, detail: cause, hint: PULL_HINTS[error] };
}

function occurrences(events: KubeEvent[]): number {
  return events.reduce((sum, event) => sum + (event.series?.count ?? event.count ?? 1), 0);
}

function crash(status: ContainerStatus, { pod, events, history, thresholds }: PodEvidence): Problem | undefined {
  const ending = status.state?.terminated ?? status.lastState?.terminated;
  if (!ending) return undefined;
  const init = pod.spec.initContainers?.find(({ name }) => name === status.name);
  const runsOnce = init !== undefined && init.restartPolicy !== 'Always';
  if (runsOnce && ending.exitCode === 0) return undefined;

  const isDown = !status.state?.running;
  const crashes = status.restartCount + (isDown ? 1 : 0);
  const whenReady = history.restartsWhenReady?.[status.name];
  if (crashes === whenReady) return undefined;
  // One that runs again may yet come up, unless it had been ready: that crash has already cost requests.
  const fatal =
    whenReady === undefined
      ? isDown && crashes >= thresholds.crashLimit
      : crashes - whenReady >= thresholds.readyCrashLimit;
  const outOfMemory = ending.reason === 'OOMKilled';
  const how = outOfMemory ? 'ran out of memory' : `exited with code ${ending.exitCode}`;
  const when = whenReady === undefined ? (crashes > 1 ? `, ${crashes} times` : '') : ' after it had been ready';
  const probe = events.findLast((event) => /^(Liveness|Startup) probe/.test(event.message ?? ''));
  return {
    fatal: fatal ? 'now' : 'at-timeout',
    reason: outOfMemory ? 'OutOfMemory' : 'ContainerCrashed',
    message: `${init ? 'init ' : ''}container "${status.name}" ${how}${when}`,
    detail: probe?.message ?? (ending.reason === 'StartError' ? ending.message : undefined),
    hint: outOfMemory
      ? "Raise the container's memory limit, or find what uses more."
      : 'Fix what its log shows, and release again.',
    container: status.name,
    // The first restart has no back-off, and may have come by the time that the log is read.
    logsFrom: isDown && status.restartCount > 0 ? 'current' : 'previous',
  };
}

function creation({ name, state }: ContainerStatus): Problem | undefined {
  if (!/^CreateContainer(Config)?Error$/.test(state?.waiting?.reason ?? '')) return undefined;
  return {
    fatal: 'if-lasting',
    reason: 'ContainerConfigInvalid',
    message: `container "${name}" cannot be created`,
    detail: state?.waiting?.message,
    hint: "Create the ConfigMap or Secret that it needs, or correct the container's settings.",
    container: name,
  };
}

function scheduling(pod: Pod): Problem | undefined {
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status !== 'False') return undefined;
  return {
    fatal: 'at-timeout',
    reason: 'Unschedulable',
    message: 'a pod cannot be scheduled',
    detail: scheduled.message,
    hint: "Make room on the nodes, or relax the pod's requests and placement rules.",
  };
}

/** Volumes and the sandbox come before the first pull, and only events tell of them. */
function setUp({ pod, events }: PodEvidence): Problem | undefined {
  const hasBegun =
    conditionOf(pod, 'PodReadyToStartContainers')?.status === 'True' ||
    events.some(({ reason }) => reason === 'Pulling') ||
    statusesOf(pod).some(({ state }) => !/^(ContainerCreating|PodInitializing)$/.test(state?.waiting?.reason ?? ''));
  const event = events.findLast(({ reason = '' }) => /^Failed(Mount|AttachVolume|CreatePodSandBox)$/.test(reason));
  if (hasBegun || !event) return undefined;
  const detail = event.message;
  if (event.reason === 'FailedCreatePodSandBox') {
    const hint = "Check the node's container runtime and network plugin.";
    return { fatal: 'at-timeout', reason: 'SandboxFailed', message: "a pod's sandbox cannot be created", detail, hint };
  }
  if (event.reason === 'FailedAttachVolume' || detail?.startsWith('Unable to attach or mount')) {
    const hint = 'If only one node can use the volume, release with `rollout recreate`.';
    return { fatal: 'at-timeout', reason: 'VolumeNotAttached', message: 'a pod waits for a volume', detail, hint };
  }
  const hint = 'Create the ConfigMap, Secret or volume that it mounts.';
  return { fatal: 'if-lasting', reason: 'MountFailed', message: 'a pod cannot mount a volume', detail, hint };
}

function readiness({ pod, events, history }: PodEvidence): Problem | undefined {
  if (isReady(pod)) return undefined;
  const common = { fatal: 'at-timeout', reason: 'NotReady' } as const;
  const container = statusesOf(pod).find(({ ready, state }) => state?.running && !ready)?.name;
  if (container !== undefined) {
    const probe = events.findLast(
      ({ reason, involvedObject }) => reason === 'Unhealthy' && involvedObject.fieldPath?.endsWith(`{${container}}`),
    );
    const evidence = { detail: probe?.message, container, logsFrom: 'current' } as const;
    if (history.restartsWhenReady) {
      const message = `container "${container}" is no longer ready`;
      return {
        ...evidence,
        fatal: 'if-lasting',
        reason: 'ReadinessLost',
        message,
        hint: 'Check its log, and what it depends on.',
      };
    }
    const hint = 'Check its readiness probe and its log. If it is only slow, raise --timeout.';
    return { ...common, ...evidence, message: `container "${container}" is not ready`, hint };
  }
  if (isNodeSilent(pod)) return silentNode(pod);
  const ready = conditionOf(pod, 'Ready');
  if (ready?.reason !== 'ReadinessGatesNotReady') return undefined;
  const hint = 'Check the controller that sets this condition.';
  return { ...common, message: 'a pod waits for a readiness gate', detail: ready.message, hint };
}

/**
 * A kubelet sets both conditions together. When its node stops answering, the node controller sets only one, so
 * this tells without the right to read nodes.
 */
export function isNodeSilent(pod: Pod): boolean {
  const ready = conditionOf(pod, 'Ready');
  const isExplained = ready?.reason === 'ReadinessGatesNotReady';
  return ready?.status === 'False' && !isExplained && conditionOf(pod, 'ContainersReady')?.status === 'True';
}

export function silentNode({ spec: { nodeName } }: Pod): Problem {
  const hint = 'Bring the node back, or delete it from the cluster, and release again.';
  return { fatal: 'at-timeout', reason: 'NodeNotReady', message: `node ${nodeName} is not ready`, hint };
}
