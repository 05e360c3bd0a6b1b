# The rule adopts the tier that Karpenter gave worker-1, and updates it. The Node without a NodePool is passed over.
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
  labels: {karpenter.sh/nodepool: general, example.com/tier: silver}
  managedFields:
  - manager: karpenter
    operation: Update
    apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels: {"f:karpenter.sh/nodepool": {}, "f:example.com/tier": {}}
---
apiVersion: v1
kind: Node
metadata:
  name: system-1
  labels: {example.com/tier: silver}
