rbac:
  extraSources:
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters]}
  extraTargets:
  - {apiGroups: [""], resources: [secrets], namespaces: [argocd]}
