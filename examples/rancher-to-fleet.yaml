# Guard the labels and annotations that each Fleet Cluster has from its Rancher Cluster. Fleet uninstalls a bundle
# from a cluster that stops matching it, even for one revision, and a restart of Fleet can wipe those labels.
# Rancher copies the same keys itself, but for those that contain "cattle.io/".
# Chart values: values/rancher-to-fleet.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: rancher-to-fleet
spec:
  source: {apiVersion: management.cattle.io/v3, kind: Cluster}
  targets:
  - {apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster}
  # A Fleet Cluster need not have the name of its Rancher Cluster, but it carries that name in a label.
  match:
    by: Fields
    fields:
    - source: metadata.name
      target: metadata.labels['management.cattle.io/cluster-name']
  # "*" passes over Rancher's own keys, such as objectset.rio.cattle.io/hash.
  labels:
    include: ["*"]
    setFrom: {management.cattle.io/cluster-display-name: spec.displayName}
  annotations: {include: ["*"]}
  # Own the keys that Rancher wrote first. An edit on the Fleet Cluster is then undone, and limits cover them.
  adopt: [rancher]
  # A new value on more than a tenth of the clusters waits for `metasync approve csync/rancher-to-fleet`.
  limits: {changes: "10%"}
