apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    metadata:
      labels:
        example.com/team: checkout
        example.com/tier: gold
---
apiVersion: v1
kind: Node
metadata:
  labels:
    example.com/team: checkout
    example.com/tier: gold
    karpenter.sh/nodepool: general
  name: worker-1
---
apiVersion: v1
kind: Node
metadata:
  labels:
    example.com/tier: silver
  name: system-1
