# Put facts about each cluster's Nodes on its Argo CD cluster Secret, where ApplicationSets can select them.
# The operator reaches each cluster with Argo CD's own credentials for it.
# Chart values: values/fleet-up.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: fleet-up
spec:
  source:
    apiVersion: v1
    kind: Node
    kubeConfig:
      secretSelector:
        namespace: argocd
        selector:
          matchLabels: {argocd.argoproj.io/secret-type: cluster}
  targets:
  - apiVersion: v1
    kind: Secret
    namespace: argocd
    selector:
      matchLabels: {argocd.argoproj.io/secret-type: cluster}
  match:
    by: Fields
    fields:
    # $cluster is the Secret through which a Node was reached. So each Secret gets the Nodes of its own cluster.
    - {source: $cluster.metadata.name, target: metadata.name}
    multiple: Merge
  labels:
    compute:
      example.com/has-gpu: "sources.exists(n, has(n.status.capacity) && 'nvidia.com/gpu' in n.status.capacity)"
      # The oldest kubelet's: 33 for v1.33.2. A Node that has yet to report its version is left out.
      example.com/kubernetes-minor: >-
        sources.map(n, n.status.nodeInfo.kubeletVersion)
          .filter(version, version.matches(r'^v1\.\d+\.'))
          .map(version, int(version.split('.')[1])).sort()[0]
  # An ApplicationSet deletes the Application of a cluster that stops matching it, so a new value on many waits.
  limits: {changes: "10%"}
  # A cluster that is scaled to zero keeps its facts. By default, has-gpu would turn false.
  missingSourcePolicy: Keep
