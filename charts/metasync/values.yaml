image:
  # Where you pushed the image. The default suits one that was loaded straight onto the nodes.
  repository: metasync
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:...; takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Each entry is {name: <Secret>}.
imagePullSecrets: []

# ClusterSyncRules to install, by name. A rule that you drop from here is deleted. Its keys stay, unless
# it has `deletionPolicy: Remove`. `helm uninstall` leaves every key where it is.
rules: {}
#  cost-labels:
#    shard: big  # optional: a name from `shards`
#    spec:
#      source: {apiVersion: v1, kind: Namespace}
#      targets: [{apiVersion: apps/v1, kind: Deployment}]
#      match: {by: Namespace}
#      labels: {include: [team]}

crds:
  # Install the two CRDs, and upgrade them with the chart.
  enabled: true
  # Leave them, and so the rules that you applied yourself, in place on uninstall.
  keep: true

rbac:
  # Create the roles and bindings. Without them the chart has no uninstall hook either.
  create: true
  # Read and patch Pods, Deployments, ReplicaSets, StatefulSets, DaemonSets, Jobs, CronJobs,
  # Services, Ingresses, ConfigMaps and PersistentVolumeClaims in every namespace.
  # Namespaces and Nodes can always be read.
  defaultTargets: true
  # More kinds to read, as a source or in `match.via`.
  extraSources: []
  #  - {apiGroups: [cluster.x-k8s.io], resources: [machines]}
  # More kinds to read and patch. `confine` leaves them out, so list a default kind here to write its `fields`.
  extraTargets: []
  #  - {apiGroups: [""], resources: [nodes, namespaces]}
  # In either list, `namespaces` grants an entry only there. They must exist.
  #  - {apiGroups: [""], resources: [secrets], namespaces: [argocd]}
  # From Kubernetes 1.30, install admission policies under which the operator can change only the labels and
  # annotations of the default kinds and of their pod templates, and can point its webhook only at its own Service.
  confine: true
  # Namespaces, besides its own, in which the operator reads kubeconfig Secrets. They must exist.
  # This lets it read every Secret in them.
  kubeConfigNamespaces: []
  # Let the built-in `view` role read rules, and `edit` and `admin` write SyncRules.
  aggregateToDefaultRoles: true

tenants:
  # The ServiceAccounts that a SyncRule may act as, by name, in any namespace.
  # With none, every SyncRule reports Forbidden.
  serviceAccountNames: [metasync]
  # The memory that the SyncRules of one namespace may take, and those of all. Raise resources.limits.memory with the total.
  memoryMiB:
    each: 32
    total: 96

# The login plugins that a cluster's Secret may run. Whoever can write such a Secret can obtain the
# plugin's tokens: read docs/security.md first. docs/clusters.md shows how to mount the program.
credentialPlugins: []
#  - command: argocd-k8s-auth         # as Secrets name it
#    path: /plugins/argocd-k8s-auth   # the program to run
#    args: [aws, --cluster-name, "prod-*"]  # a pattern for each argument
#    env: {AWS_PROFILE: "prod-*"}     # the variables that a Secret may set, with a pattern for each

admission:
  # Run the webhook that keeps other writers from taking synced keys away; see docs/admission.md.
  # null means true from Kubernetes 1.30, if rbac.create is.
  enabled: null
  # The API server calls webhooks in the order of their configurations' names. A shard's is <this>-<shard>.
  configurationName: metasync
  # The pods' port, which the API server must be able to reach.
  port: 9443

serviceAccount:
  create: true
  # Empty means <full name>-operator. It cannot be one of tenants.serviceAccountNames.
  name: ""
  annotations: {}

# Pods per shard. One holds the Lease and works; the others stand by.
replicaCount: 2

# One more Deployment for each entry, which takes the rules labelled metasync.dev/shard=<name>.
# The main Deployment always runs, and takes the rules without that label.
shards: []
#  - name: big
#    replicaCount: 2  # optional
#    resources: {}    # optional; takes the place of `resources`

operator:
  # Writes in flight per cluster. 0 means 16 to 128, by the server's speed, or 32 if a rate is set.
  concurrency: 0
  # Writes a second per cluster. 0 means no limit.
  maxWritesPerSecond: 0
  # More domains whose keys a wildcard never selects.
  systemDomains: []
  # text or json.
  logFormat: json
  # error, warn, info or debug.
  logLevel: info
  # Add old and new values to the change log, so that what a rule took can be put back. Whoever reads the log sees them.
  logValues: false
  # Where probes and metrics are served. In an IPv6 cluster, use "[::]".
  listenHost: 0.0.0.0
  port: 8080

# The request covers 20 rules and 10,000 Pods, and the limit 100,000 Pods. docs/operations.md has the formula.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Send the operator's Lease requests to the API server's built-in `leader-election` priority level, so
# that they do not queue behind other traffic. A FlowSchema is cluster-scoped.
flowSchema:
  enabled: false

# Empty means that the pods of each shard prefer different nodes and zones.
# A constraint without a labelSelector gets that of its shard.
topologySpreadConstraints: []
affinity: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
podLabels: {}
# Values must be strings: quote numbers and booleans.
podAnnotations: {}
# A RUST_LOG here takes the place of operator.logLevel.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# For instance, to copy a login plugin into a volume. One without a securityContext gets the one below.
extraInitContainers: []

# These two meet the `restricted` Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5

metrics:
  # Needs the CRDs of the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    # Labels by which your Prometheus selects it.
    labels: {}
  # Alerts. They rely on the `namespace` and `shard` labels that the ServiceMonitor adds.
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # Peers that may read the metrics. Empty means anyone.
  metricsFrom: []
  # Peers that may call the webhook, such as an ipBlock of the API servers. Empty means anyone.
  admissionFrom: []
  # DNS, the usual ports of API servers, and 444, which Rancher's Service forwards to. Add that of any
  # remote cluster that uses another, and what a login plugin needs.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443, protocol: TCP}
        - {port: 444, protocol: TCP}
        - {port: 6443, protocol: TCP}

# Takes the place of the full name, with which the name of each object begins.
fullnameOverride: ""
# Labels for every object of the chart.
commonLabels: {}
