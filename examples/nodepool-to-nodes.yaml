# Keep the labels of Karpenter's Nodes in step with their NodePool. Karpenter sets them only on a new Node.
# Karpenter also takes an edit of the template for drift, and replaces the Nodes as its disruption budgets allow.
# Chart values: values/nodepool-to-nodes.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: nodepool-to-nodes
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
  labels: {from: spec.template.metadata.labels, include: ["example.com/*"]}
  # The Nodes were born with these labels, from Karpenter or from their kubelet. Without adopt they would never change or go.
  adopt: [karpenter, kubelet]
  # A DaemonSet deletes its pod from a Node that stops matching it, so a new value on many Nodes waits for approval.
  limits: {changes: "10%"}
