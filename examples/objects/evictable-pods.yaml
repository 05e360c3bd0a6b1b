# Only report gets the annotation: mailer has no emptyDir, import has its own value, and shop did not ask.
apiVersion: v1
kind: Namespace
metadata:
  name: batch
  labels: {example.com/evictable: "true"}
---
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: batch}
spec:
  volumes: [{name: scratch, emptyDir: {}}]
  containers: [{name: app, image: registry.example.com/app}]
---
apiVersion: v1
kind: Pod
metadata: {name: mailer, namespace: batch}
spec: {containers: [{name: app, image: registry.example.com/app}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: import
  namespace: batch
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
spec:
  volumes: [{name: scratch, emptyDir: {}}]
  containers: [{name: app, image: registry.example.com/app}]
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: api, namespace: shop}
spec:
  volumes: [{name: scratch, emptyDir: {}}]
  containers: [{name: app, image: registry.example.com/app}]
