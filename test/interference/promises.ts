import type { ExpectStatic } from 'vitest';
import { deploymentOf, type Edition, FIRST_EDITION, manifestsOf, type Shape, servicesOf } from './shape.js';
import { configurationIn, isCandidate, isCopy, isReady, type Snapshot, tagOf, titleOf } from './snapshot.js';

/** What a release asks for. An `undo` names neither the image nor the setting. */
export type Wanted = Partial<Edition>;

/** The checks. Each reads the cluster's own objects, and takes nothing from the command's output. */
export function promisesOf(shape: Shape, expect: ExpectStatic) {
  const original = shape.configuration && `${shape.configuration.toLowerCase()}/settings`;
  const servicesIn = ({ find }: Snapshot) => servicesOf(shape).map((service) => find(titleOf(service)));

  function runs(snapshot: Snapshot, podSpec, { tag, setting }: Wanted) {
    const readsIt = !original || !setting || snapshot.settingIn(configurationIn(podSpec)) === setting;
    return readsIt && (!tag || tagOf(podSpec) === tag);
  }

  return {
    /** `isAlone` says that nobody else has written the configuration since the release began. */
    isReleased(snapshot: Snapshot, wanted: Wanted, isAlone: boolean) {
      const { deployment, pods } = snapshot;
      const { template, replicas } = deployment.spec;
      const tag = wanted.tag ?? tagOf(template.spec);
      expect(tagOf(template.spec), 'exit 0 is true: the template').toBe(tag);
      expect(
        pods.map((pod) => `${tagOf(pod.spec)} ${isReady(pod) ? 'ready' : 'not ready'}`),
        'exit 0 is true: the pods',
      ).toEqual(Array(replicas).fill(`${tag} ready`));
      if (!original) return;
      expect(snapshot.find(configurationIn(template.spec)), 'exit 0 is true: what the next pod reads').toBeDefined();
      if (!wanted.setting || !isAlone) return;
      expect(configurationIn(template.spec), 'exit 0 is true: the template names the original').toBe(original);
      expect(snapshot.settingIn(original), 'exit 0 is true: the configuration').toBe(wanted.setting);
    },

    isPaused(snapshot: Snapshot, wanted: Wanted, line: string) {
      const { deployment, pods, podsBehind } = snapshot;
      const isNew = ({ metadata }) => {
        const set = snapshot.find(`replicaset/${metadata.ownerReferences?.[0].name}`);
        return set !== undefined && isCandidate(set);
      };
      const fresh = pods.filter((pod) => isNew(pod) && isReady(pod) && runs(snapshot, pod.spec, wanted));
      expect(fresh.length, 'exit 0 is true: ready new pods at the pause').toBeGreaterThan(0);
      for (const service of servicesIn(snapshot)) {
        expect(podsBehind(service).some(isNew), `exit 0 is true: whether ${titleOf(service)} selects new pods`).toBe(
          !line.includes('--no-switch'),
        );
      }
      if (line.includes('--no-switch'))
        expect(fresh.length, 'exit 0 is true: a full set of new pods').toBeGreaterThanOrEqual(deployment.spec.replicas);
    },

    isUnchanged(snapshot: Snapshot, wanted: Wanted) {
      expect(
        runs(snapshot, snapshot.deployment.spec.template.spec, wanted),
        'exit 0 is true: it was as asked already',
      ).toBe(true);
    },

    /** No Service is left selecting nothing while the application has ready pods. */
    isServing(snapshot: Snapshot) {
      if (shape.service === 'shared')
        expect(snapshot.find('service/web').spec.selector, 'the neighbour keeps its Service').toEqual({ tier: 'shop' });
      if (!snapshot.pods.some(isReady)) return;
      const stranded = servicesIn(snapshot).filter((service) => !snapshot.podsBehind(service).some(isReady));
      expect(stranded.map(titleOf), 'Services that select no ready pod').toEqual([]);
    },

    nothingIsLeft(snapshot: Snapshot, marks: string[], counts: number[]) {
      const { items, all, deployment } = snapshot;
      const read = [...all('ReplicaSet').map(({ spec }) => spec.template), ...all('Pod')].map(({ spec }) =>
        configurationIn(spec),
      );
      const copies = items.filter(isCopy).map(titleOf);
      const known = [...manifestsOf(shape, FIRST_EDITION).map(titleOf), ...copies];
      const strangers = [...all('Service'), ...all('ConfigMap'), ...all('Secret')]
        .map(titleOf)
        .filter((title) => !known.includes(title) && !/kube-root-ca|sh\.helm|rollout-app-/.test(title));
      const left = [
        ...marks.map((mark) => mark.toLowerCase()).filter((title) => !copies.includes(title)),
        ...strangers,
      ];
      expect(left, 'nothing is left').toEqual([]);
      // Kubernetes may drop the last revision that reads a copy after the release has ended.
      if (shape.historyLimit === undefined)
        expect(
          copies.filter((title) => !read.includes(title)),
          'nothing is left: copies that nothing reads',
        ).toEqual([]);

      const { paused = false, strategy, replicas } = deployment.spec;
      expect({ paused, strategy }, 'nothing is left: the Deployment').toEqual({
        paused: false,
        strategy: deploymentOf(shape, FIRST_EDITION).spec.strategy,
      });
      expect(counts, 'nothing is left: the replicas are a count that somebody asked for').toContain(replicas);
      const selectorsOf = (services) => services.map(({ spec }) => spec.selector);
      expect(selectorsOf(servicesIn(snapshot)), 'nothing is left: the selectors').toEqual(
        selectorsOf(servicesOf(shape)),
      );
    },
  };
}
