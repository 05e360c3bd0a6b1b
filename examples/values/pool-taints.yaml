rbac:
  extraSources:
  - {apiGroups: [karpenter.sh], resources: [nodepools]}
  extraTargets:
  - {apiGroups: [""], resources: [nodes]}
