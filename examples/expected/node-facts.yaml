apiVersion: v1
kind: Node
metadata:
  name: worker-1
status:
  nodeInfo:
    kubeletVersion: v1.33.2
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
status:
  capacity:
    nvidia.com/gpu: "1"
  nodeInfo:
    kubeletVersion: v1.34.1
---
apiVersion: v1
kind: Namespace
metadata:
  name: kube-public
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    example.com/has-gpu: "true"
    example.com/kubernetes-minor: "33"
  name: cluster-facts
  namespace: kube-public
