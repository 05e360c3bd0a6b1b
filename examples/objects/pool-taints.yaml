# The Node keeps Kubernetes' own taint, and someone's taint of the same key with another effect.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  template:
    spec:
      taints: [{key: gpu, value: a100, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {karpenter.sh/nodepool: gpu}
spec:
  taints:
  - {key: node.kubernetes.io/not-ready, effect: NoSchedule}
  - {key: gpu, value: draining, effect: PreferNoSchedule}
