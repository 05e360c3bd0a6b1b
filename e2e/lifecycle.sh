#!/usr/bin/env bash
# lifecycle.sh HELM CHART: take the chart from install to uninstall on the node that node.sh started.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

helm_program=$1
chart=$2
namespace=metasync-system
work=$(mktemp -d /run/lifecycle.XXXXXX)
# For the rules whose deletion must show on their targets.
removes='deletionPolicy: Remove'

# rule_values LABEL [MORE]: a rule that copies LABEL from the Namespace to the ConfigMap of the same name.
rule_values() {
  echo "{source: {apiVersion: v1, kind: Namespace}, match: {by: Namespace}, labels: {include: [$1]},
    targets: [{apiVersion: v1, kind: ConfigMap, name: $1}], removalDelay: 0s, ${2:-}}"
}

wait_synced() {
  eventually prints Synced kubectl get csync "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].reason}'
}

leader() {
  kubectl -n "$namespace" get lease metasync -o 'jsonpath={.spec.holderIdentity}'
}

leader_is_not() {
  local holder
  holder=$(leader)
  [[ -n $holder && $holder != "$1" ]]
}

# replace_leader COMMAND...: run it with the name of the leader's pod, and say how long the handover took.
replace_leader() {
  local earlier started acquired
  earlier=$(leader)
  started=$(date +%s%3N)
  "$@" "${earlier%%_*}" >/dev/null
  eventually leader_is_not "$earlier"
  acquired=$(kubectl -n "$namespace" get lease metasync -o 'jsonpath={.spec.acquireTime}')
  step "Another process led after $(($(date --date "$acquired" +%s%3N) - started)) ms"
  prove_that_it_syncs
  assert_no_revision
}

crash_pod() {
  local container
  container=$(kubectl -n "$namespace" get pod "$1" -o 'jsonpath={.status.containerStatuses[0].containerID}')
  ctr --namespace k8s.io tasks kill --signal SIGKILL "${container#containerd://}"
}

# may VERB RESOURCE: whether the built-in role `edit` allows it in the tenant's namespace.
may() {
  kubectl auth can-i --as system:serviceaccount:shop:metasync -n shop "$@" 2>/dev/null || true
}

# A change that gets through shows that a leader is at work, and has had the chance to write what it should not.
prove_that_it_syncs() {
  local value=change-$RANDOM
  kubectl label --overwrite namespace shop "canary=$value" >/dev/null
  eventually prints "$value" label_of canary -n shop configmap canary
}

watch_targets() {
  local kind
  for kind in deployments persistentvolumeclaims configmaps; do
    kubectl get "$kind" -n shop -l watched --watch -o name >>"$work/revisions" &
  done
  eventually prints 3 grep -c . "$work/revisions"
}

assert_no_revision() {
  prints 3 grep -c . "$work/revisions" || fail "a target changed: $(<"$work/revisions")"
}

step "Installing with $("$helm_program" version --short), with rules in the values"
kubectl apply -f "$repository/e2e/shop.yaml" >/dev/null
kubectl create namespace "$namespace" >/dev/null
kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
cat >"$work/values.yaml" <<EOF
rules:
  steady: {spec: $(rule_values steady "$removes")}
  edited: {spec: $(rule_values edited 'dryRun: true')}
  dropped: {spec: $(rule_values dropped "$removes")}
  canary: {spec: $(rule_values canary)}
EOF
helm install metasync "$chart" --values "$work/values.yaml" --wait
prints 2 kubectl -n "$namespace" get deployment metasync -o 'jsonpath={.spec.replicas}'
for rule in steady dropped; do
  wait_synced "$rule"
  prints copied label_of "$rule" -n shop configmap "$rule"
done

step "Applying an example"
kubectl apply -f "$repository/examples/cost-labels.yaml" >/dev/null
wait_synced cost-labels
prints payments label_of team -n shop deployment api
prints payments label_of team -n shop persistentvolumeclaim data

step "Applying a tenant's rule, and one that finds its cluster through DNS and a Secret"
token=$(kubectl -n shop create token metasync)
authority=$(kubectl config view --raw -o 'jsonpath={.clusters[0].cluster.certificate-authority-data}')
kubectl -n "$namespace" create secret generic remote --from-literal="value={apiVersion: v1, kind: Config,
  clusters: [{name: c, cluster: {server: 'https://kubernetes.default.svc', certificate-authority-data: $authority}}],
  users: [{name: u, user: {token: $token}}],
  contexts: [{name: x, context: {cluster: c, user: u}}], current-context: x}" >/dev/null
kubectl apply -f "$repository/e2e/rules.yaml" >/dev/null
eventually prints set label_of tenant -n shop configmap shared
eventually prints set label_of remote -n shop configmap shared
prints yes may create syncrules
prints no may patch syncrules --subresource status

watch_targets
steady_uid=$(kubectl get csync steady -o 'jsonpath={.metadata.uid}')

step "Deleting the leader's pod"
replace_leader kubectl -n "$namespace" delete pod --wait=false

step "Killing the leader's process"
kubectl -n "$namespace" rollout status deployment/metasync >/dev/null
replace_leader crash_pod

step "Upgrading: new pods, a new shard, and a rule edited, one dropped and one added"
cat >"$work/values.yaml" <<EOF
podAnnotations: {example.com/revision: "2"}
shards: [{name: second, replicaCount: 1}]
rules:
  steady: {spec: $(rule_values steady "$removes")}
  edited: {shard: second, spec: $(rule_values edited "$removes, annotations: {set: {text: '\$(HOSTNAME) \$\$'}}")}
  canary: {spec: $(rule_values canary)}
  added: {spec: $(rule_values added)}
EOF
earlier_leader=$(leader)
helm upgrade metasync "$chart" --values "$work/values.yaml" --wait
eventually leader_is_not "$earlier_leader"
eventually prints copied label_of edited -n shop configmap edited
prints "\$(HOSTNAME) \$\$" kubectl -n shop get configmap edited -o 'jsonpath={.metadata.annotations.text}'
prints second label_of 'metasync\.dev/shard' csync edited
eventually prints copied label_of added -n shop configmap added
prints "" label_of dropped -n shop configmap dropped
prints "" kubectl get csync dropped --ignore-not-found
prints "$steady_uid" kubectl get csync steady -o 'jsonpath={.metadata.uid}'
prove_that_it_syncs
assert_no_revision

step "Upgrading again, to drop the rule that was added; by default its label stays"
helm upgrade metasync "$chart" --values "$work/values.yaml" --set rules.added=null --wait
eventually prints "" kubectl get csync added --ignore-not-found
prints copied label_of added -n shop configmap added
# The pod that was killed may still be answering its last reviews.
eventually prints "" kubectl -n "$namespace" get pods -o 'jsonpath={..containerStatuses[?(@.restartCount>0)].name}'

step "Uninstalling"
helm uninstall metasync --wait
eventually prints "" kubectl -n "$namespace" get pods,jobs,roles -o name
prints "cost-labels remote tenant" kubectl get csync,sync -A -o 'jsonpath={.items[*].metadata.name}'
prints "" kubectl get csync,sync -A -o 'jsonpath={.items[*].metadata.finalizers}'
prints copied label_of edited -n shop configmap edited
assert_no_revision

step "Installing again, and uninstalling with the CRDs"
helm install metasync "$chart" --values "$work/values.yaml" --set crds.keep=false --wait
prove_that_it_syncs
eventually prints metasync.dev/cleanup kubectl get csync cost-labels -o 'jsonpath={.metadata.finalizers[*]}'
helm uninstall metasync --wait
eventually prints "" kubectl get crds -o name
eventually prints "" kubectl -n "$namespace" get pods -o name
assert_no_revision

# A watch that had died would have seen nothing either.
kubectl -n shop annotate deployments,persistentvolumeclaims,configmaps -l watched seen=true >/dev/null
eventually prints 3 eval "tail -n +4 $work/revisions | sort -u | wc -l"
