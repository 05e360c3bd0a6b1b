# Keep the taints of Karpenter's Nodes in step with their NodePool, from a Node's first revision on.
# Chart values: values/pool-taints.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: pool-taints
spec:
  source: {apiVersion: karpenter.sh/v1, kind: NodePool}
  targets:
  - apiVersion: v1
    kind: Node
    selector:
      matchExpressions: [{key: karpenter.sh/nodepool, operator: Exists}]
  match:
    by: Fields
    fields:
    - source: metadata.name
      target: metadata.labels['karpenter.sh/nodepool']
  fields:
  - {from: spec.template.spec.taints, include: ["*"], to: spec.taints, format: TaintList}
  # A Node may register with these taints, and a list does not tell who has added which. Other taints are not adopted.
  adopt: ["*"]
  # No Pod is scheduled to a new Node before it has its taints.
  admission: {}
  # The taints go with their pool.
  missingSourcePolicy: Ignore
