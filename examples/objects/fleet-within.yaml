# The Deployment in the cluster prod gets the team of its Namespace there, not that of the local one of the same name.
apiVersion: v1
kind: Namespace
metadata: {name: clusters}
---
apiVersion: v1
kind: Secret
metadata:
  name: prod-kubeconfig
  namespace: clusters
  labels: {cluster.x-k8s.io/cluster-name: prod}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: platform}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: checkout}
  annotations: {metasync.dev/cluster: clusters/prod-kubeconfig}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
  annotations: {metasync.dev/cluster: clusters/prod-kubeconfig}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: registry.example.com/app}]}
