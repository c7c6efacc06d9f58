# A Postgres that the chart knows nothing of.
apiVersion: v1
kind: Service
metadata: {name: external}
spec:
  selector: {app: external}
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Pod
metadata:
  name: external
  labels: {app: external}
spec:
  securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: data, emptyDir: {}}]
  containers:
    - name: postgres
      image: POSTGRES_IMAGE
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: data, mountPath: /data}]
      env:
        - {name: PGDATA, value: /data/pgdata}
        - {name: POSTGRES_PASSWORD, value: unused}
      readinessProbe:
        tcpSocket: {port: 5432}
        periodSeconds: 2
