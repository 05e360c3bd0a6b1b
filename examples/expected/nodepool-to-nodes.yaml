apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    metadata:
      labels: {example.com/tier: gold, example.com/team: checkout}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {karpenter.sh/nodepool: general, example.com/tier: gold, example.com/team: checkout}
---
apiVersion: v1
kind: Node
metadata:
  name: system-1
  labels: {example.com/tier: silver}
