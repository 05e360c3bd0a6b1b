apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    spec:
      taints:
      - effect: NoSchedule
        key: gpu
        value: a100
---
apiVersion: v1
kind: Node
metadata:
  labels:
    karpenter.sh/nodepool: gpu
  name: gpu-1
spec:
  taints:
  - effect: NoSchedule
    key: node.kubernetes.io/not-ready
  - effect: PreferNoSchedule
    key: gpu
    value: draining
  - effect: NoSchedule
    key: gpu
    value: a100
