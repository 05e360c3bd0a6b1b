rbac:
  extraTargets:
  - {apiGroups: [""], resources: [secrets], namespaces: [argocd]}
