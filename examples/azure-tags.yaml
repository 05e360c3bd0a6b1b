# Turn the labels of an Azure Service Operator agent pool into its Azure tags, node labels and taints.
# When the last entry goes, an explicit {} or [] stays: Azure takes an absent field to mean "leave it".
# Chart values: values/azure-tags.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: azure-tags
spec:
  targets:
  - apiVersion: containerservice.azure.com/v1api20250801
    kind: ManagedClustersAgentPool
    # Cluster API's Azure provider assigns these three fields outright on its pools, and would undo every write.
    # It gives them this label. Leave out any other pool that a controller writes, too.
    selector:
      matchExpressions:
      - {key: cluster.x-k8s.io/cluster-name, operator: DoesNotExist}
  match: {by: Self}
  fields:
  - to: spec.tags
    include: [team, "cost.example.com/*"]
    # Azure allows no "/" in the name of a tag.
    replaceInKeys: {"/": "_"}
  - to: spec.nodeLabels
    include: [team]
  # A label value cannot hold ":", so taints come from annotations: taint.example.com/gpu: "true:NoSchedule"
  - to: spec.nodeTaints
    format: StringList
    from: metadata.annotations
    include: ["taint.example.com/*"]
    rename:
    - {from: "taint.example.com/*", to: "*"}
  # Node labels and taints decide where pods run, so a new value on many pools waits for approval.
  limits: {changes: "10%"}
