# Note on each new Namespace who created it. Nobody can supply another value, change it or remove it.
# Chart values: values/created-by.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: created-by
spec:
  targets:
  - {apiVersion: v1, kind: Namespace}
  annotations:
    compute: {example.com/created-by: request.userInfo.username}
    # For the Namespaces that are older than the rule, so that nobody fills the gap by hand.
    defaults: {example.com/created-by: unknown}
  # With Ignore, a Namespace that is created while no replica answers would keep whatever its creator wrote.
  admission: {failurePolicy: Fail}
