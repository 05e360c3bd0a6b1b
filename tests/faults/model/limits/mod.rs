//! In ten minutes, no more targets lose a key, or get another value for one, than a rule's limits allow without
//! approval. Nor does a loss go ahead that must wait however few its targets are.
//!
//! Of a status, only what the approver sees is read: the id, the keys and the size of a hold. The counts of losses are
//! the model's own.

mod accidents;
mod whole;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::object::{items, text};
use super::outstanding::traces;
use super::wishes::Stake;
use super::writes::Write;
use super::{Id, Key, Model, Revision, Tracked, entries, rule};

/// The annotation that holds the id of an approved hold.
pub const APPROVE: &str = "metasync.dev/approve";
const WINDOW: Duration = Duration::from_mins(10);
/// Under the default limit, so many targets may lose keys, or else a quarter of them.
const FEW: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Removal,
    Change,
}

impl Loss {
    fn limit(self) -> &'static str {
        if self == Self::Removal { "removals" } else { "changes" }
    }

    fn action(self) -> &'static str {
        if self == Self::Removal { "Remove" } else { "Change" }
    }
}

/// What a rule has done since it was created.
#[derive(Clone, Default)]
pub struct Account {
    /// The targets that it has written keys to. No view of the operator's, however late, has more.
    holders: BTreeSet<Id>,
    /// When each target last had such a loss without approval.
    unapproved: BTreeMap<(Loss, Id), Duration>,
    /// By the id of the hold, since the cluster last settled.
    approvals: BTreeMap<String, Approval>,
    /// The unapproved holds that its status has had since then.
    holds: Vec<Value>,
}

impl Account {
    pub fn forget_holds(&mut self) {
        self.approvals.retain(|_, approval| approval.ended_at.is_none());
        self.holds.clear();
    }
}

/// A write that is certainly this rule's.
pub struct Charge {
    rule: Id,
    /// `None` if it counts against no limit.
    loss: Option<Loss>,
}

#[derive(Clone)]
struct Approval {
    keys: Value,
    /// The latest stamp when the hold left the status. It covers no later cause, but its writes may still land.
    ended_at: Option<Duration>,
}

/// The id of the rule's hold, unless that is approved.
pub fn unapproved_hold(rule: &Value) -> Option<&str> {
    let hold = &rule["status"]["hold"];
    hold["id"].as_str().filter(|_| hold["id"] != rule["metadata"]["annotations"][APPROVE] && hold["approved"] != true)
}

impl Model {
    /// The rules whose hold keeps a target wrong, or may. Any other hold has lost its cause, and must end by itself.
    pub fn awaiting_approval(&self) -> Vec<Id> {
        let held = self.rules().filter(|(_, rule)| unapproved_hold(&rule.now).is_some()).map(|(id, _)| id);
        held.filter(|id| self.has_key_to_lose(id) || self.flaws().any(|flaw| flaw.suspects.contains(id)))
            .cloned()
            .collect()
    }

    /// A key that may be an orphan, or another rule's, is no flaw. Yet this rule may own it. Nor does a hold end while
    /// the source is missing.
    fn has_key_to_lose(&self, id: &Id) -> bool {
        let rule = self.object(id);
        let mut targets = self.targets().filter(|(_, target)| traces(&target.now).contains(&rule::written_id(id)));
        targets.any(|(_, target)| {
            let mut keys = entries(&target.now).into_iter().filter(|(key, _)| !target.theirs.contains(key));
            keys.any(|(key, value)| {
                lists(&rule["status"]["hold"]["keys"], Loss::Removal, &key) && {
                    let wish = self.present_wish(rule, &target.now, &key);
                    wish.keeps || wish.value != Some(value)
                }
            })
        })
    }

    /// Only the edit that names the hold approves it. An annotation that was there before the hold approves nothing.
    pub(super) fn note_hold(&mut self, id: &Id, rule: &Value) {
        let (hold, approved) = (&rule["status"]["hold"], &rule["metadata"]["annotations"][APPROVE]);
        let is_new = *approved != self.object(id)["metadata"]["annotations"][APPROVE];
        let account = self.accounts.entry(id.clone()).or_default();
        if rule.is_null() {
            // Its approvals stay, for the writes that are still on their way.
            (account.holders, account.unapproved) = Default::default();
        }
        if unapproved_hold(rule).is_some() && !account.holds.contains(hold) {
            account.holds.push(hold.clone());
        }
        if is_new && approved.is_string() && *approved == hold["id"] {
            account
                .approvals
                .insert(text(approved).to_owned(), Approval { keys: hold["keys"].clone(), ended_at: None });
            self.approvals += 1;
        }
        for (id, approval) in &mut account.approvals {
            if items(&rule["status"]["approvedHolds"]).chain([hold]).any(|it| it["id"] == *id) {
                approval.ended_at = None;
            } else {
                approval.ended_at.get_or_insert(self.clock);
            }
        }
    }

    /// Whether the write is a loss that had to wait for approval, whatever was left of the limit.
    pub(super) fn judge_held_loss(&self, write: &Write) -> Option<String> {
        let Write { key, value, stakes, .. } = write;
        let loss = write.loss().filter(|_| !self.is_restoring)?;
        if stakes.is_empty() || stakes.iter().any(|stake| self.is_approved(stake, write, loss)) {
            return None;
        }
        if let [Stake { id, .. }] = stakes[..]
            && let Some(hold) = self.hold_on(id, write, loss)
        {
            return Some(format!("lost {key:?} without approval, though the hold {hold} of {id:?} was about it"));
        }
        let needs_no_approval = |stake: &Stake| {
            let has_own_limit = |rule: &Value| !rule["spec"]["limits"]["removals"].is_null();
            stake.wishes.iter().any(|wish| wish.leads_to(*value) && has_own_limit(wish.rule))
                || accidents::may_be_ordinary(stake, *value)
        };
        let ids: Vec<_> = stakes.iter().map(|stake| stake.id).collect();
        (loss == Loss::Removal && !self.has_hidden_past(write) && !stakes.iter().any(needs_no_approval))
            .then(|| format!("removed {key:?} without approval, for an edit or a re-created source of {ids:?}"))
    }

    /// Whether the key may be from a history that was lost, or from before its cluster left.
    fn has_hidden_past(&self, Write { target, key, old, .. }: &Write) -> bool {
        let secret = rule::secret_of(&target.now).and_then(|secret| self.objects.get(&secret));
        secret.into_iter().flat_map(Tracked::all_versions).any(Value::is_null)
            || (entries(&target.settled).get(key) != *old && target.lost.iter().any(|(lost, _)| lost == *key))
    }

    /// The holder is certain only if there is no other candidate.
    pub(super) fn charge_for(&self, write: &Write) -> Option<Charge> {
        let [stake] = &write.stakes[..] else { return None };
        // Only a limit that the rule sets holds its deletion.
        let is_free = |rule: &Value| rule::is_deleted(rule) && rule["spec"]["limits"]["removals"].is_null();
        let is_exempt = self.is_restoring || stake.rule.now.is_null() || stake.rule.all_versions().any(is_free);
        let loss = write.loss().filter(|loss| !is_exempt && !self.is_approved(stake, write, *loss));
        Some(Charge { rule: stake.id.clone(), loss })
    }

    /// Counts the operator's write of one key against the rule's limits.
    pub(super) fn count(&mut self, Charge { rule, loss }: Charge, revision: &Revision, key: &Key) -> Option<String> {
        self.accounts.entry(rule.clone()).or_default().holders.insert(revision.id.clone());
        let loss = loss?;
        let limit = self.object(&rule)["spec"]["limits"][loss.limit()].clone();
        let Account { holders, unapproved, .. } = self.accounts.get_mut(&rule)?;
        let allowed = allowance(loss, &limit, holders.len())?;
        unapproved.insert((loss, revision.id.clone()), revision.seen_at);
        unapproved.retain(|_, time| *time + WINDOW > revision.seen_at);
        let targets: Vec<_> = unapproved.keys().filter(|(it, _)| *it == loss).map(|(_, target)| target).collect();
        (targets.len() > allowed).then(|| {
            format!("passed limits.{} = {limit} of {rule:?} without approval, at {key:?}: {targets:?}", loss.limit())
        })
    }

    fn is_approved(&self, stake: &Stake, Write { target, key, value, .. }: &Write, loss: Loss) -> bool {
        let approvals = self.accounts.get(stake.id).into_iter().flat_map(|account| account.approvals.values());
        approvals.filter(|approval| lists(&approval.keys, loss, key)).any(|approval| {
            let wishes = self.wishes(stake.rule, target, key, approval.ended_at.unwrap_or(Duration::MAX));
            wishes.iter().any(|wish| wish.leads_to(*value))
        })
    }
}

/// Whether the keys of a hold have this one.
fn lists(keys: &Value, loss: Loss, (path, key): &Key) -> bool {
    items(keys).any(|it| it["action"] == loss.action() && it["key"] == *key && it["path"] == path.text())
}

/// `None` for no limit.
fn allowance(loss: Loss, limit: &Value, holders: usize) -> Option<usize> {
    match text(limit).strip_suffix('%') {
        Some(percent) => Some((holders * percent.parse::<usize>().ok()?).div_ceil(100)),
        None if limit.is_null() => (loss == Loss::Removal).then(|| FEW.max(holders / 4)),
        None => limit.as_u64()?.try_into().ok(),
    }
}

mod tests;
