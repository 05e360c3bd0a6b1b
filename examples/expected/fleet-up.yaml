apiVersion: v1
kind: Namespace
metadata:
  name: argocd
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    argocd.argoproj.io/secret-type: cluster
    example.com/has-gpu: "true"
    example.com/kubernetes-minor: "33"
  name: cluster-prod
  namespace: argocd
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    metasync.dev/cluster: argocd/cluster-prod
  name: worker-1
status:
  nodeInfo:
    kubeletVersion: v1.33.2
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    metasync.dev/cluster: argocd/cluster-prod
  name: gpu-1
status:
  capacity:
    nvidia.com/gpu: "1"
  nodeInfo:
    kubeletVersion: v1.34.1
