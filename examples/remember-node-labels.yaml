# Give a Node that is created again the labels that someone had set on its predecessor. They are saved on a ConfigMap of
# the Node's name, which you create: kubectl -n node-labels create configmap NODE
# A label that you delete is forgotten once its removal from the ConfigMap is through: after 10 s, or after an approval.
# Chart values: values/remember-node-labels.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: remember-node-labels
spec:
  source: {apiVersion: v1, kind: Node}
  targets:
  - {apiVersion: v1, kind: ConfigMap, namespace: node-labels}
  match: {by: Name}
  labels: {include: ["example.com/*"]}
  # The ConfigMap outlives its Node.
  missingSourcePolicy: Keep
---
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: restore-node-labels
spec:
  source: {apiVersion: v1, kind: ConfigMap, namespace: node-labels}
  targets:
  - {apiVersion: v1, kind: Node}
  match: {by: Name}
  labels: {include: ["example.com/*"]}
  # A Node without a ConfigMap is not remembered.
  missingSourcePolicy: Keep
