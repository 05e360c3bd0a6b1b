apiVersion: v1
kind: Namespace
metadata:
  name: clusters
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    cluster.x-k8s.io/cluster-name: prod
  name: prod-kubeconfig
  namespace: clusters
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    team: platform
  name: shop
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    metasync.dev/cluster: clusters/prod-kubeconfig
  labels:
    team: checkout
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    metasync.dev/cluster: clusters/prod-kubeconfig
  labels:
    team: checkout
  name: api
  namespace: shop
spec:
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
      - image: registry.example.com/app
        name: app
