rbac:
  extraSources:
  - {apiGroups: [cassandra.datastax.com], resources: [cassandradatacenters]}
