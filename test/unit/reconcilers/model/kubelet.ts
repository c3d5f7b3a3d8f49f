import { imageOf } from './objects.js';

const running = (ready) => ({ imageID: 'pulled', ready, state: { running: {} } });
const ended = (restartCount, reason) => ({
  imageID: 'pulled',
  restartCount,
  state: { terminated: { exitCode: 1, reason } },
});
const waiting = (reason, message) => ({ state: { waiting: { reason, message } } });

/** By image tag, the states that a container goes through. It stays in the last. Any other tag is healthy. */
const LIVES = {
  'missing-tag': [waiting('ErrImagePull', 'manifest unknown'), waiting('ImagePullBackOff')],
  crashing: [running(false), ended(0), ended(1), ended(2)],
  'dies-later': [running(false), running(true), running(true), running(true), ended(0), ended(1), ended(2)],
  'never-ready': [running(false)],
  stuck: [running(false)],
};
const HEALTHY = [running(false), running(true)];

/** All nodes' kubelets. Each pod takes its own time over each state. */
export function kubelets() {
  const progress = new Map();
  return (api, chance) => {
    for (const pod of api.list('Pod')) {
      const key = `${pod.metadata.uid} ${pod.metadata.deletionTimestamp}`;
      if (!progress.has(key)) progress.set(key, { stage: 0, due: api.now + chance.between(300, 1500) });
      const { stage, due } = progress.get(key);
      if (api.now < due) continue;
      const state = lifeOf(pod)[stage];
      progress.set(key, {
        stage: stage + 1,
        due: state ? api.now + chance.between(300, 1500) : Number.POSITIVE_INFINITY,
      });
      if (pod.metadata.deletionTimestamp) api.erase(pod);
      else if (state) report(api, pod, state);
    }
  };
}

function lifeOf(pod) {
  const tag = imageOf(pod).split(':')[1];
  const cannotStart = pod.spec.containers[0].command && tag !== 'missing-tag';
  return cannotStart ? [ended(0, 'StartError')] : (LIVES[tag] ?? HEALTHY);
}

function report(api, pod, container) {
  const status = container.ready ? 'True' : 'False';
  const [earlier] = pod.status?.conditions ?? [];
  const hasEnded = container.state.terminated && pod.spec.restartPolicy === 'Never';
  api.update(pod, (draft) => {
    draft.status = {
      phase: hasEnded ? 'Failed' : container.imageID ? 'Running' : 'Pending',
      conditions: [
        earlier?.status === status
          ? earlier
          : { type: 'Ready', status, lastTransitionTime: new Date(api.now).toISOString() },
      ],
      containerStatuses: [{ name: 'app', restartCount: 0, ...container }],
    };
  });
}
