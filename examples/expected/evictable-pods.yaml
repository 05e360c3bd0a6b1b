apiVersion: v1
kind: Namespace
metadata:
  name: batch
  labels: {example.com/evictable: "true"}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: batch
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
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
