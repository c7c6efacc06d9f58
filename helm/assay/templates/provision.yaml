{{- define "assay.provisionPod" -}}
restartPolicy: OnFailure
automountServiceAccountToken: false
{{ include "assay.podSettings" (list . 999) }}
containers:
  - name: provision
    image: {{ quote .Values.postgres.image }}
    command: [bash, -c, {{ .Files.Get "files/provision.sh" | replace "$" "$$" | quote }}]
    {{- include "assay.containerSettings" . | nindent 4 }}
    resources: {{- include "assay.smallResources" . | nindent 6 }}
    env:
      - {name: PGHOST, value: {{ include "assay.name" . }}-postgres}
      - {name: PGUSER, value: postgres}
      - name: PGPASSWORD
        valueFrom:
          secretKeyRef: {name: {{ include "assay.passwordsSecret" . | quote }}, key: postgres}
      {{- range include "assay.roles" . | fromJsonArray }}
      - name: PASSWORD_{{ . }}
        valueFrom:
          secretKeyRef: {name: {{ include "assay.passwordsSecret" $ | quote }}, key: {{ . }}}
      {{- end }}
      - {name: RIGHTS, value: {{ include "assay.rights" . | quote }}}
      - {name: WAREHOUSE_SQL, value: {{ .Files.Get "files/warehouse.sql" | replace "$" "$$" | quote }}}
{{- end -}}

{{- if .Values.postgres.bundled }}
{{- $labels := include "assay.labels" (list . "provision") }}
{{- $pod := include "assay.provisionPod" . }}
# Not a hook: the other pods wait for its work, so it must run beside them. A Job cannot be edited, so each revision
# has its own.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "assay.name" . }}-provision-{{ print .Release.Revision $pod | sha256sum | trunc 8 }}
  labels: {{- $labels | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec: {{- $pod | nindent 6 }}
{{- end }}
