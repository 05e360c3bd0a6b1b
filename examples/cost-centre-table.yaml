# Look up each Namespace's cost centre by its team, in one ConfigMap:
#   kubectl create configmap cost-centres -n finance --from-literal=red=1001 --from-literal=blue=1002
# Chart values: values/cost-centre-table.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: cost-centre-table
spec:
  source: {apiVersion: v1, kind: ConfigMap, namespace: finance, name: cost-centres}
  targets:
  - {apiVersion: v1, kind: Namespace}
  labels:
    compute:
      # A Namespace without a team, or with one that is not in the table, gets no label.
      example.com/cost-centre: "source.data[target.metadata.labels['team']]"
