# Keep the labels of a StatefulSet's PVCs current. Kubernetes sets them once, from a template that cannot be edited.
# Chart values: none
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: statefulset-to-pvcs
spec:
  source: {apiVersion: apps/v1, kind: StatefulSet}
  targets:
  - {apiVersion: v1, kind: PersistentVolumeClaim}
  # By default the PVCs have no owner, but they do carry the labels that the StatefulSet selects.
  match: {by: Selector}
  labels: {include: [team, "backup.example.com/*"]}
  # Volumes outlive their StatefulSet. Its labels go with it, after enough time to create it again.
  missingSourcePolicy: Ignore
  removalDelay: 10m
