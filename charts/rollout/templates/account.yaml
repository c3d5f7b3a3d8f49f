apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- range .Values.namespaces | default (list .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
rules:
  {{- include "rollout.rules" $.Values | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }} }
{{- if $.Values.detach }}
  - { kind: ServiceAccount, name: "{{ $.Release.Name }}-guard", namespace: {{ . | quote }} }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "{{ $.Release.Name }}-guard"
  namespace: {{ . | quote }}
{{- end }}
{{- end }}
