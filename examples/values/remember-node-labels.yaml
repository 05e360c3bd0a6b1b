rbac:
  extraTargets:
  - {apiGroups: [""], resources: [nodes]}
