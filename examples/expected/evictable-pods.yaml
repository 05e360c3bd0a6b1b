apiVersion: v1
kind: Namespace
metadata:
  labels:
    example.com/evictable: "true"
  name: batch
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
  name: report
  namespace: batch
spec:
  containers:
  - image: registry.example.com/app
    name: app
  volumes:
  - emptyDir: {}
    name: scratch
---
apiVersion: v1
kind: Pod
metadata:
  name: mailer
  namespace: batch
spec:
  containers:
  - image: registry.example.com/app
    name: app
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
  name: import
  namespace: batch
spec:
  containers:
  - image: registry.example.com/app
    name: app
  volumes:
  - emptyDir: {}
    name: scratch
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Pod
metadata:
  name: api
  namespace: shop
spec:
  containers:
  - image: registry.example.com/app
    name: app
  volumes:
  - emptyDir: {}
    name: scratch
