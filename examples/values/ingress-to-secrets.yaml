rbac:
  extraTargets:
  - {apiGroups: [""], resources: [secrets], namespaces: [shop]}
