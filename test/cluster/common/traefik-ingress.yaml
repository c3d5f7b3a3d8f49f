# The controller of Ingresses, in place of ingress-nginx, and of Traefik's own kinds.
global: { checkNewVersion: false, sendAnonymousUsage: false }
entryPoints:
  web: { address: ":8001" }
providers:
  providersThrottleDuration: 100ms
  # Each reads everything again whenever any ConfigMap or Secret changes.
  kubernetesIngressNGINX: { throttleDuration: 250ms }
  kubernetesCRD: { throttleDuration: 250ms }
