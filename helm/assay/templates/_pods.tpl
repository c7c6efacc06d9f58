{{/* What all pods share: the restricted Pod Security Standard, a read-only root, and placement. */}}

{{/* Takes (list $ uid). */}}
{{- define "assay.podSettings" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $.Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $.Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "assay.containerSettings" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* A container of Assay's own image that opens the Dagster instance. Ends with its `env`, for callers to add to. */}}
{{- define "assay.dagsterContainer" -}}
image: {{ include "assay.image" . | quote }}
{{ include "assay.containerSettings" . }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: dagster, mountPath: /etc/dagster, readOnly: true}
env:
  - {name: DAGSTER_HOME, value: /etc/dagster}
  {{- include "assay.dagsterLogin" . | nindent 2 }}
{{- end -}}

{{- define "assay.dagsterVolumes" -}}
- name: tmp
  emptyDir: {}
- name: dagster
  configMap: {name: {{ include "assay.name" . }}-dagster}
{{- end -}}

{{- define "assay.smallResources" -}}
requests: {cpu: 10m, memory: 64Mi}
limits: {memory: 512Mi}
{{- end -}}
