# Copy each Cluster API Cluster's labels to the Nodes and Namespaces of that cluster. Clusters come and go with their
# kubeconfig Secrets. To take the labels out of a cluster, give its Secret the label example.com/leaving.
# Chart values: values/fleet-down.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: fleet-down
spec:
  source: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, namespace: clusters}
  targets:
  - apiVersion: v1
    kind: Node
    kubeConfig:
      secretSelector:
        namespace: clusters
        name: "*-kubeconfig"
        selector:
          matchExpressions:
          - {key: cluster.x-k8s.io/cluster-name, operator: Exists}
          - {key: example.com/leaving, operator: DoesNotExist}
  - apiVersion: v1
    kind: Namespace
    kubeConfig:
      secretSelector:
        namespace: clusters
        name: "*-kubeconfig"
        selector:
          matchExpressions:
          - {key: cluster.x-k8s.io/cluster-name, operator: Exists}
          - {key: example.com/leaving, operator: DoesNotExist}
  match:
    by: Fields
    fields:
    # $cluster is the Secret through which the target was reached. Cluster API puts this label on it.
    - source: metadata.name
      target: $cluster.metadata.labels['cluster.x-k8s.io/cluster-name']
  labels: {include: [env, region]}
