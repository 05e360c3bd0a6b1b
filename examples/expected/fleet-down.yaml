apiVersion: v1
kind: Namespace
metadata:
  name: clusters
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  labels:
    env: prod
    region: eu-west-1
    team: platform
  name: prod
  namespace: clusters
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
kind: Node
metadata:
  annotations:
    metasync.dev/cluster: clusters/prod-kubeconfig
  labels:
    env: prod
    region: eu-west-1
  name: worker-1
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    metasync.dev/cluster: clusters/prod-kubeconfig
  labels:
    env: prod
    region: eu-west-1
  name: shop
