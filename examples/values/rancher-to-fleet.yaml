rbac:
  extraSources:
  - {apiGroups: [management.cattle.io], resources: [clusters]}
  extraTargets:
  - {apiGroups: [fleet.cattle.io], resources: [clusters]}
