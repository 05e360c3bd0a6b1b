# Inside every cluster of a fleet, copy the team label of each Namespace to its Deployments.
# Chart values: values/fleet-within.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: fleet-within
spec:
  # With the same secretSelector on both sides, a target takes its source from its own cluster.
  source:
    apiVersion: v1
    kind: Namespace
    kubeConfig:
      secretSelector:
        namespace: clusters
        name: "*-kubeconfig"
        selector: {matchExpressions: [{key: cluster.x-k8s.io/cluster-name, operator: Exists}]}
  targets:
  - apiVersion: apps/v1
    kind: Deployment
    kubeConfig:
      secretSelector:
        namespace: clusters
        name: "*-kubeconfig"
        selector: {matchExpressions: [{key: cluster.x-k8s.io/cluster-name, operator: Exists}]}
  match: {by: Namespace}
  labels: {include: [team]}
