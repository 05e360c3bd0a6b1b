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
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  labels:
    cluster.x-k8s.io/cluster-name: prod
    example.com/rack: r12
  name: prod-workers-x7k2p
  namespace: clusters
spec:
  clusterName: prod
status:
  nodeRef:
    name: worker-1
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    metasync.dev/cluster: clusters/prod-kubeconfig
  labels:
    example.com/rack: r12
  name: worker-1
