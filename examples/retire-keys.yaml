# Give every workload the team of its Namespace, and take away the spellings that it replaces.
# The first removals wait for `metasync approve`. A key that a manifest has stays, and is listed as a Conflict.
# Chart values: none
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: retire-keys
spec:
  source: {apiVersion: v1, kind: Namespace}
  targets:
  # Where the Namespace has no team, the old keys are all that there is.
  - apiVersion: apps/v1
    kind: Deployment
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  - apiVersion: apps/v1
    kind: StatefulSet
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  - apiVersion: apps/v1
    kind: DaemonSet
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  match: {by: Namespace}
  labels:
    include: [team]
    remove: [Team, owner]
