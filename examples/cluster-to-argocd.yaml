# Copy labels from Cluster API Clusters to Argo CD's cluster Secrets, which ApplicationSets select by label.
# Only the metadata of the Secrets is read.
# Chart values: values/cluster-to-argocd.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: cluster-to-argocd
spec:
  source: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, namespace: clusters}
  targets:
  - apiVersion: v1
    kind: Secret
    namespace: argocd
    selector:
      matchLabels: {argocd.argoproj.io/secret-type: cluster}
  # Argo CD names a Secret after the server's address, and keeps the cluster's name in its data, which no rule can
  # read. So each Secret needs a label that names its Cluster:
  #   argocd cluster add CONTEXT --label cluster.x-k8s.io/cluster-name=prod
  match:
    by: Fields
    fields:
    - source: metadata.name
      target: metadata.labels['cluster.x-k8s.io/cluster-name']
  labels: {include: [env, region, "addons.example.com/*"]}
  # An ApplicationSet deletes the Application of a cluster that stops matching it. So a new value on more than a tenth
  # of the clusters waits for `metasync approve csync/cluster-to-argocd`. With `removals: 0`, every removal waits too.
  limits: {changes: "10%"}
