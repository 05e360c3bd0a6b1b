# So that the next Helm starts from nothing.
crds: {keep: false}
rules:
  guard:
    spec:
      targets: [{apiVersion: v1, kind: ConfigMap, namespace: default, name: guarded, selector: {matchLabels: {sync: "on"}}}]
      labels: {set: {team: payments}}
  rack:
    spec:
      source: {apiVersion: v1, kind: Node}
      targets: [{apiVersion: v1, kind: Pod, namespace: default}]
      match: {by: Fields, fields: [{source: metadata.name, target: spec.nodeName}]}
      # An annotation, since a binding carries labels only from Kubernetes 1.35.
      annotations: {from: metadata.labels, include: [example.com/rack]}
      missingSourcePolicy: Ignore
      admission: {operations: [Create]}
