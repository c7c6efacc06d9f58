{{/* What a location's server and its runs share. Each takes (list $ location). */}}

{{- define "assay.locationContainer" -}}
{{- $ := first . -}}
{{- $location := last . -}}
{{- $alerts := ternary $.Values.alerts dict (eq (include "assay.kind" $location) "freshness") -}}
{{ include "assay.containerSettings" $ }}
env:
  {{- include "assay.dagsterLogin" $ | nindent 2 }}
  {{- include "assay.ledgerLogin" $ | nindent 2 }}
  {{- include "assay.warehouseLogin" . | nindent 2 }}
  {{- with $.Values.webserver.url }}
  - {name: ASSAY_DAGSTER_URL, value: {{ quote . }}}
  {{- end }}
  {{- if $alerts.routes }}
  - {name: ASSAY_ALERTS_FILE, value: /etc/assay/alerts.yaml}
  {{- end }}
  {{- $own := dict }}
  {{- range $location.env }}
  {{- $_ := set $own .name true }}
  {{- end }}
  {{- range $.Values.env }}
  {{- if not (hasKey $own .name) }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- range $location.env }}
  - {{ toJson . }}
  {{- end }}
{{- if or $alerts.existingSecret $location.envFrom }}
envFrom:
  {{- with $alerts.existingSecret }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
  {{- range $location.envFrom }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if $alerts.routes }}
  - {name: alerts, mountPath: /etc/assay, readOnly: true}
  {{- end }}
  {{- range $location.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "assay.locationPod" -}}
{{- $ := first . -}}
{{- $location := last . -}}
serviceAccountName: {{ dig "serviceAccount" "existing" "" $location | default (include "assay.locationName" .) | quote }}
automountServiceAccountToken: false
{{ include "assay.podSettings" (list $ 10001) }}
volumes:
  - name: tmp
    emptyDir: {}
  {{- if and $.Values.alerts.routes (eq (include "assay.kind" $location) "freshness") }}
  - name: alerts
    configMap: {name: {{ include "assay.name" $ }}-alerts}
  {{- end }}
  {{- range $location.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* The location's server hands this to Dagster, which builds each run's Job from it. */}}
{{- define "assay.runSettings" -}}
{{- $ := first . -}}
{{- $location := last . -}}
k8s:
  run_k8s_config:
    container_config:
      {{- include "assay.locationContainer" . | nindent 6 }}
      resources: {{ $location.runResources | default $.Values.runs.resources | toJson }}
    pod_spec_config:
      {{- include "assay.locationPod" . | nindent 6 }}
    pod_template_spec_metadata:
      labels:
        {{- include "assay.labels" (list $ "run" $location) | nindent 8 }}
    job_metadata:
      labels:
        {{- include "assay.labels" (list $ "run" $location) | nindent 8 }}
{{- end -}}
