{{/* Dagster's two configuration files, and the pods that read them. */}}

{{- define "assay.instanceDefaults" -}}
telemetry: {enabled: false}
nux: {enabled: false}
storage:
  postgres:
    postgres_url: {env: DAGSTER_PG_URL}
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config: {base_dir: /tmp/dagster}
# Pods share no disk. A run's events are in Postgres, and its output is its pod's log.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
run_launcher:
  module: dagster_k8s
  class: K8sRunLauncher
  config:
    job_namespace: {{ .Release.Namespace | quote }}
    instance_config_map: {{ include "assay.name" . }}-dagster
    dagster_home: /tmp/dagster
    service_account_name: default
    run_k8s_config:
      job_spec_config:
        ttl_seconds_after_finished: {{ int .Values.runs.keepJobsSeconds }}
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 2
    # A queued run outlasts a restart of its location.
    max_user_code_failure_retries: 10
    user_code_failure_retry_delay: 30
concurrency:
  runs:
    max_concurrent_runs: {{ int .Values.runs.maxConcurrent }}
    tag_concurrency_limits:
      - key: dagster/code_location
        value: {applyLimitPerUniqueValue: true}
        limit: {{ int .Values.runs.maxPerLocation }}
run_monitoring:
  enabled: true
  start_timeout_seconds: {{ int .Values.runs.startTimeoutSeconds }}
  max_runtime_seconds: {{ int .Values.runs.maxRuntimeSeconds }}
  poll_interval_seconds: {{ int .Values.runs.monitorIntervalSeconds }}
retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: -1}
{{- end -}}

{{- define "assay.dagsterFiles" -}}
dagster.yaml: |
  {{- mergeOverwrite (include "assay.instanceDefaults" . | fromYaml) .Values.dagsterInstance | toYaml | nindent 2 }}
workspace.yaml: |
  load_from:
  {{- range .Values.locations }}
    - grpc_server: {host: {{ include "assay.locationName" (list $ .) }}, port: 4000, location_name: {{ quote .name }}}
  {{- end }}
{{- end -}}

{{/* What the containers of the webserver and the daemon share. */}}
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

{{/* The pod template of the webserver or the daemon, as far as its `containers`. Takes (list $ component). */}}
{{- define "assay.dagsterPod" -}}
{{- $ := first . -}}
metadata:
  labels: {{- include "assay.labels" . | nindent 4 }}
  annotations:
    checksum/dagster: {{ include "assay.dagsterFiles" $ | sha256sum | quote }}
    kubectl.kubernetes.io/default-container: {{ last . }}
spec:
  serviceAccountName: {{ include "assay.name" $ }}-{{ last . }}
  {{- include "assay.podSettings" (list $ 10001) | nindent 2 }}
  volumes:
    - name: tmp
      emptyDir: {}
    - name: dagster
      configMap: {name: {{ include "assay.name" $ }}-dagster}
  initContainers:
    - name: wait-for-postgres
      command: [python, /opt/assay/storage.py, wait]
      resources: {{- include "assay.smallResources" $ | nindent 8 }}
      {{- include "assay.dagsterContainer" $ | nindent 6 }}
{{- end -}}
