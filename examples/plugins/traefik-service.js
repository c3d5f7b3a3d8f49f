import { defineRouter } from 'kube-rollout';

/** The backends of a weighted TraefikService that are Services of its own namespace, and get requests. */
const servicesOf = ({ metadata, spec }) =>
  (spec.weighted?.services ?? []).filter(
    ({ kind = 'Service', namespace = metadata.namespace, weight = 1 }) =>
      kind === 'Service' && namespace === metadata.namespace && weight > 0,
  );

/** `--route traefikservice/NAME`: moves traffic by Traefik's own weighted round robin. */
export default defineRouter({
  name: 'traefikservice',
  kind: 'TraefikService',
  resource: { apiVersion: 'traefik.io/v1alpha1', plural: 'traefikservices' },
  services: (route) => servicesOf(route).map(({ name }) => name),
  divert(route, { percent, canaries }) {
    const own = servicesOf(route).filter(({ name }) => Object.hasOwn(canaries, name));
    const { weighted } = route.spec;
    // Every weight is multiplied by 100, so that the other backends keep their shares.
    const services = weighted.services.flatMap((backend) => {
      const { name, weight = 1 } = backend;
      if (!own.includes(backend)) return { ...backend, weight: weight * 100 };
      return [
        { ...backend, weight: weight * (100 - percent) },
        { ...backend, name: canaries[name], weight: weight * percent },
      ];
    });
    return { ...route.spec, weighted: { ...weighted, services } };
  },
});
