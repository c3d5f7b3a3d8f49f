{{- define "rollout.rules" -}}
{{- $workloads := list "deployments" }}
{{- if .statefulSets }}{{ $workloads = append $workloads "statefulsets" }}{{ end }}
{{- if .daemonSets }}{{ $workloads = append $workloads "daemonsets" }}{{ end -}}
- apiGroups: [apps]
  resources: {{ toJson $workloads }}
  verbs: [get, list, watch, patch{{ if .manifests }}, create, delete{{ end }}]
# The new pods, before the Deployment has them.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get, list, watch, create, patch, delete]
# Draining, the pull check, pins and previews.
- apiGroups: [""]
  resources: [pods, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
# Why a pod fails.
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# An autoscaler's replicas are left to it.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
# The release's record, and its lock.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete{{ if .manifests }}, patch{{ end }}]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, delete{{ if .manifests }}, list, watch, patch{{ end }}]
# Optional: with these, a run of version 0.1.0 can be seen, and can queue behind a newer one.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
{{- if or .statefulSets .daemonSets }}
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch]
{{- end }}
{{- if or .jobs .detach }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete{{ if .detach }}, patch{{ end }}]
{{- end }}
{{- if .routes }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if .ingresses }}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- if .portForward }}
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
{{- end }}
{{- with .extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}
