# The namespaces that it may release in. Empty means that of this Helm release.
namespaces: []

# Deployments are always allowed, under all four strategies.
statefulSets: false
daemonSets: false
# --check-job and --before-job.
jobs: false
# --route with an HTTPRoute or a GRPCRoute of the same namespace.
routes: false
# --route ingress/NAME. A Role cannot read IngressClasses, so that takes --trust-route too.
ingresses: false
# --check-http, --check-cmd and --prometheus svc/...
portForward: false
# -f and --app with workloads, Services, ConfigMaps and Secrets, and --with.
manifests: false
# --detach with --guard-account NAME-guard, a second account with the same Role in each namespace.
detach: false

# For further kinds in your manifests, each with get, create, patch and delete, and with list and watch if it is waited for.
extraRules: []
