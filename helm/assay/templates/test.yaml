apiVersion: v1
kind: Pod
metadata:
  name: {{ include "assay.name" . }}-test
  labels: {{- include "assay.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "assay.podSettings" (list . 10001) | nindent 2 }}
  containers:
    - name: test
      image: {{ include "assay.image" . | quote }}
      command: [python, -c, {{ .Files.Get "files/smoke.py" | quote }}]
      args:
        - http://{{ include "assay.name" . }}-webserver:3000/graphql
        {{- range .Values.locations }}
        - {{ quote .name }}
        {{- end }}
      {{- include "assay.containerSettings" . | nindent 6 }}
      resources: {{- include "assay.smallResources" . | nindent 8 }}
