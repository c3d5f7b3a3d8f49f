global: { checkNewVersion: false, sendAnonymousUsage: false }
entryPoints:
  web: { address: ":8000" }
providers:
  # By default it takes up changes only every two seconds, which would use up most of the tests' short drains.
  providersThrottleDuration: 100ms
  kubernetesGateway: {}
