# The cluster's Secret gets facts about its two Nodes: one has a GPU, and the older kubelet is 1.33.
apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: Secret
metadata:
  name: cluster-prod
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: cluster}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  annotations: {metasync.dev/cluster: argocd/cluster-prod}
status: {nodeInfo: {kubeletVersion: v1.33.2}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  annotations: {metasync.dev/cluster: argocd/cluster-prod}
status: {capacity: {nvidia.com/gpu: "1"}, nodeInfo: {kubeletVersion: v1.34.1}}
