# Copy labels from the Cluster API Machines of the cluster "prod" to their Nodes, which live in that cluster.
# Chart values: values/machine-to-node.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: machine-to-node
spec:
  source:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Machine
    namespace: clusters
    selector:
      matchLabels: {cluster.x-k8s.io/cluster-name: prod}
  targets:
  - apiVersion: v1
    kind: Node
    # Cluster API writes this Secret. It holds an administrator's credentials; a narrower account also works.
    kubeConfig:
      secretRef: {name: prod-kubeconfig, namespace: clusters}
  match:
    by: Fields
    fields:
    - {source: status.nodeRef.name, target: metadata.name}
  labels: {include: ["example.com/*"]}
  # A DaemonSet deletes its pod from a Node that stops matching it, so a new value on many Nodes waits for approval.
  limits: {changes: "10%"}
