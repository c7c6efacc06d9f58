# The world outside Assay: a volume that deliveries arrive on, and a webhook that prints each alert as a line.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: deliveries}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Mi}
---
apiVersion: v1
kind: Secret
metadata: {name: receivers}
stringData:
  SALES_URL: json://outside:8080/sales-token
  OTHERS_URL: json://outside:8080/others-token
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec:
  selector: {app: outside}
  ports: [{port: 8080}]
---
apiVersion: v1
kind: Pod
metadata:
  name: outside
  labels: {app: outside}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
  volumes:
    - name: deliveries
      persistentVolumeClaim: {claimName: deliveries}
  containers:
    - name: outside
      image: localhost/assay:first
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: deliveries, mountPath: /deliveries}]
      command:
        - python
        - -c
        - |
          import json
          from http.server import BaseHTTPRequestHandler, HTTPServer

          class Webhook(BaseHTTPRequestHandler):
              def do_POST(self):
                  alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                  print(json.dumps({"path": self.path, **alert}))
                  self.send_response(200)
                  self.end_headers()

              def log_message(self, *args):
                  pass

          HTTPServer(("", 8080), Webhook).serve_forever()
