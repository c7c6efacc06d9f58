{{- if .Values.postgres.bundled }}
{{- $name := printf "%s-postgres" (include "assay.name" .) }}
{{- $labels := include "assay.labels" (list . "postgres") }}
{{- if not .Values.postgres.passwordsSecret }}
{{- $kept := dig "data" dict (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    # The volume outlives `helm uninstall`, and is no use without these.
    helm.sh/resource-policy: keep
data:
  {{- range prepend (include "assay.roles" . | fromJsonArray) "postgres" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      {{- include "assay.podSettings" (list . 999) | nindent 6 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: socket, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.image }}
          args:
            - postgres
            {{- range $setting, $value := .Values.postgres.settings }}
            - {{ printf "--%s=%s" $setting (toJson $value | trimAll "\"") | quote }}
            {{- end }}
          {{- include "assay.containerSettings" . | nindent 10 }}
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: PGUSER, value: postgres}
            - {name: POSTGRES_INITDB_ARGS, value: --auth-host=scram-sha-256}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "assay.passwordsSecret" . | quote }}, key: postgres}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: tmp, mountPath: /tmp}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shared-memory, mountPath: /dev/shm}
          resources: {{- toYaml .Values.postgres.resources | nindent 12 }}
          ports:
            - {name: postgres, containerPort: 5432}
          # No liveness probe: a server replaying its log must be left to finish.
          readinessProbe:
            exec:
              command: [pg_isready, --quiet, --host=127.0.0.1]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 12
          lifecycle:
            # On SIGTERM Postgres waits for its clients, and Dagster's never leave.
            preStop:
              exec:
                command: [pg_ctl, stop, --mode=fast, --no-wait]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgres.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.postgres.storage }}}
{{- end }}
