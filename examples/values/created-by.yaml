rbac:
  extraTargets:
  - {apiGroups: [""], resources: [namespaces]}
