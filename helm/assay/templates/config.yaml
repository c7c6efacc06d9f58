apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "assay.name" . }}-dagster
  labels: {{- include "assay.releaseLabels" . | nindent 4 }}
data: {{- include "assay.dagsterFiles" . | nindent 2 }}
{{- with .Values.alerts.routes }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "assay.name" $ }}-alerts
  labels: {{- include "assay.releaseLabels" $ | nindent 4 }}
data:
  alerts.yaml: | {{- dict "routes" . | toYaml | nindent 4 }}
{{- end }}
