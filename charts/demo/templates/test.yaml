apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  containers:
    - name: test
      image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
      # By the Service's variable, since the test cluster has no DNS.
      command: [wget, -qO-, "http://$({{ .Release.Name | upper | replace "-" "_" }}_SERVICE_HOST)/"]
