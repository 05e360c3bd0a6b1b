#!/usr/bin/env bash
# admission.sh CHART HELM...: with each Helm, take the default guard from install to uninstall on the node of node.sh.
# Then upgrade to it from the released chart.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

chart=$1
namespace=metasync-system
work=$(mktemp -d /run/admission.XXXXXX)

released_chart=$repository/e2e/metasync-3e6e899.tgz

# release COMMAND CHART [ARGUMENT...]
release() {
  helm "$1" metasync "$2" --values "$repository/e2e/admission-values.yaml" --wait "${@:3}"
}

# Also changes another label, so that each wipe makes a revision.
wipe() {
  kubectl label --overwrite configmap guarded team- sync- "wipe=$RANDOM" "$@"
}

wipe_bounces_off() {
  [[ $(wipe --dry-run=server 2>&1) == *"metasync put back"* ]]
}

keep_wiping() {
  until [[ -e $work/stop ]]; do
    wipe >/dev/null 2>&1
    sleep 0.05
  done
}

operator_pods() {
  kubectl -n "$namespace" get pods -l app.kubernetes.io/component=operator -o "jsonpath={.items[*].metadata.$1}"
}

read_rack_at_start() {
  # The container ends with the variable as its message.
  kubectl create -f - >/dev/null <<'END'
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  restartPolicy: Never
  containers:
    - name: reader
      image: localhost/pause:1
      command: [/report]
      env: [{name: MESSAGE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['example.com/rack']"}}}]
END
  eventually prints Succeeded kubectl get pod reader -o 'jsonpath={.status.phase}'
  prints r7 kubectl get pod reader -o 'jsonpath={.status.containerStatuses[0].state.terminated.message}'
  # An ordinary write could have won the race with the kubelet.
  [[ $(kubectl get pod reader -o 'jsonpath={.metadata.managedFields[*].manager}') != *metasync* ]] ||
    fail "the operator wrote to the Pod"
  kubectl delete pod reader >/dev/null
}

# upgrade_under_wipes [ARGUMENT...]
upgrade_under_wipes() {
  local watcher wiper
  rm -f "$work/stop"
  kubectl get configmap guarded --watch \
    -o 'jsonpath={.metadata.labels.team},{.metadata.labels.sync}:{.metadata.labels.wipe}{"\n"}' >"$work/revisions" &
  watcher=$!
  eventually test -s "$work/revisions"
  keep_wiping &
  wiper=$!
  release upgrade "$chart" --set-string podLabels.revision=2 "$@"
  eventually prints "2 2" operator_pods labels.revision
  eventually prints "" operator_pods deletionTimestamp
  eventually kubectl wait --for=condition=Guarded csync/guard
  touch "$work/stop"
  wait "$wiper" || fail "a wipe was refused"
  kubectl label --overwrite configmap guarded wipe=last >/dev/null
  eventually grep --quiet :last "$work/revisions"
  kill "$watcher"
  prints "" sed /^payments,on:/d "$work/revisions" || fail "a revision lacks its key"
  (($(wc -l <"$work/revisions") > 10)) || fail "too few wipes were made"
  step "All $(wc -l <"$work/revisions") revisions have the key"
}

# The policies leave the operator's token its keys, and nothing else.
check_confinement() {
  local options=(--as "system:serviceaccount:$namespace:metasync-operator" --dry-run=server) answer
  kubectl patch "${options[@]}" configmap guarded -p '{"metadata": {"labels": {"a": "b"}}}' >/dev/null
  answer=$(kubectl patch "${options[@]}" configmap guarded -p '{"data": {"a": "b"}}' 2>&1) || true
  [[ $answer == *rbac.extraTargets* ]] || fail "the token can change data: $answer"
  # kubectl patch would first get the configuration, which the token may not.
  answer=$(kubectl get mutatingwebhookconfiguration metasync -o json |
    jq '.webhooks[0].clientConfig.service.name = "other" | del(.metadata.resourceVersion)' |
    kubectl apply "${options[@]}" --server-side --force-conflicts -f - 2>&1) || true
  [[ $answer == *"own Service"* ]] || fail "the token can move the webhook: $answer"
}

create_target() {
  kubectl create configmap guarded >/dev/null
  kubectl label configmap guarded sync=on >/dev/null
}

uninstall() {
  step "Uninstalling"
  helm uninstall metasync --wait
  prints "" kubectl get mutatingwebhookconfigurations,validatingadmissionpolicies -o name
  prints "" kubectl -n "$namespace" get secrets -l app.kubernetes.io/name=metasync -o name
  eventually prints "" kubectl get crds -o name
  prints payments label_of team configmap guarded
  kubectl delete configmap guarded >/dev/null
}

kubectl create namespace "$namespace" >/dev/null
kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
kubectl label node node example.com/rack=r7 >/dev/null

for helm_program in "${@:2}"; do
  step "Installing with $("$helm_program" version --short), and the chart's defaults"
  create_target
  release install "$chart"
  eventually kubectl wait --for=condition=Ready csync/guard csync/rack
  eventually kubectl wait --for=condition=Guarded csync/guard csync/rack
  wipe_bounces_off || fail "a guarded rule let a wipe through"
  check_confinement

  step "Starting a container that reads its Node's key"
  read_rack_at_start

  step "Upgrading under a writer that wipes"
  upgrade_under_wipes
  uninstall
done

# No released image is published, so that chart runs today's.
step "Installing the released chart, in which admission took a value"
create_target
release install "$released_chart" --set admission.enabled=true \
  --set "image.tag=$("$helm_program" show chart "$chart" | sed -n 's/^appVersion: //p')"
eventually kubectl wait --for=condition=Ready csync/guard
eventually wipe_bounces_off

step "Upgrading from it under a writer that wipes"
upgrade_under_wipes --reset-then-reuse-values
check_confinement
uninstall
