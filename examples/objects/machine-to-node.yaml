# The Node in the cluster prod gets the rack of the Machine whose status names it, and no other label.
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
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: prod-workers-x7k2p
  namespace: clusters
  labels: {cluster.x-k8s.io/cluster-name: prod, example.com/rack: r12}
spec: {clusterName: prod}
status: {nodeRef: {name: worker-1}}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  annotations: {metasync.dev/cluster: clusters/prod-kubeconfig}
