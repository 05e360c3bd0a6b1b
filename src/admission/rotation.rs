//! Which certificate and tokens a replica serves while they change, and which the API server is told of.
//!
//! The replicas and the API server each learn of a change at their own pace. So it goes in steps:
//!
//! 1. The Secret gets new credentials. The leader adds the certificate to the configuration's bundle.
//! 2. Once that has stood for [`SETTLE`], each replica serves the certificate, and the leader registers the token.
//! 3. After [`RETIRE`], the earlier certificate leaves the bundle. The earlier token lasts that long after its last use.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::sign::CertifiedKey;

use super::{call::public_name, credentials::Credentials};

const SETTLE: Duration = Duration::from_secs(3);
const RETIRE: Duration = Duration::from_secs(15);
const _: () = assert!(2 * SETTLE.as_secs() < RETIRE.as_secs(), "every replica has switched before a certificate goes");

/// What the API server goes by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trust {
    /// Certificates, as PEM.
    pub bundle: String,
    pub token: String,
}

#[derive(Debug, Default)]
pub struct Rotation {
    /// The last usable content of the Secret.
    latest: Option<Credentials>,
    /// Since when the bundle has had its certificate.
    trusted_since: Option<Instant>,
    served: Option<Credentials>,
    /// By public name, so that the time of a comparison tells nothing. Each with when it was first seen out of use.
    tokens: HashMap<String, Option<Instant>>,
}

impl Rotation {
    pub(super) fn observe(&mut self, secret: Option<Credentials>, registered: Option<&Trust>, now: Instant) {
        if let Some(secret) = secret {
            self.trusted_since.take_if(|_| self.latest.as_ref().is_none_or(|it| it.certificate != secret.certificate));
            self.latest = Some(secret);
        }
        let is_trusted = |it: &Credentials| registered.is_some_and(|trust| trust.bundle.contains(&it.certificate));
        self.trusted_since = self.latest.as_ref().is_some_and(is_trusted).then(|| self.trusted_since.unwrap_or(now));
        if self.has_stood(SETTLE, now) || !self.served.as_ref().is_some_and(is_trusted) {
            self.served.clone_from(&self.latest);
        }
        self.tokens.retain(|_, unused_since| now < *unused_since.get_or_insert(now) + RETIRE);
        let in_use = self.latest.iter().map(|latest| &latest.token).chain(registered.map(|trust| &trust.token));
        self.tokens.extend(in_use.map(|token| (public_name(token), None)));
    }

    fn has_stood(&self, time: Duration, now: Instant) -> bool {
        self.trusted_since.is_some_and(|since| now >= since + time)
    }

    pub(super) fn to_register(&self, registered: Option<&Trust>, now: Instant) -> Option<Trust> {
        let latest = self.latest.as_ref()?;
        let mut trust = Trust { bundle: latest.certificate.clone(), token: latest.token.clone() };
        if let Some(registered) = registered.filter(|_| !self.has_stood(RETIRE, now)) {
            let added = if self.trusted_since.is_some() { "" } else { &latest.certificate };
            trust.bundle = [registered.bundle.as_str(), added].concat();
            if !self.has_stood(SETTLE, now) {
                trust.token.clone_from(&registered.token);
            }
        }
        Some(trust)
    }

    /// Whether time alone may change something.
    pub(super) fn is_under_way(&self, now: Instant) -> bool {
        self.tokens.len() > 1 || (self.trusted_since.is_some() && !self.has_stood(RETIRE, now))
    }

    pub fn certificate(&self) -> Option<Arc<CertifiedKey>> {
        self.served.as_ref().map(|served| served.key.clone())
    }

    pub(super) fn accepts(&self, public_name: &str) -> bool {
        self.tokens.contains_key(public_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each run, the standby and the API server lag behind the leader by so many half seconds.
    #[test]
    fn no_call_fails_while_the_credentials_are_replaced_and_the_earlier_ones_end() {
        let (old, new) = (Credentials::for_test("a"), Credentials::for_test("a"));
        for (standby_lag, server_lag) in (0..5).flat_map(|a| (0..5).map(move |b| (a, b))) {
            let (start, mut replicas) = (Instant::now(), [Rotation::default(), Rotation::default()]);
            let mut stored = vec![Trust { bundle: old.certificate.clone(), token: old.token.clone() }];
            for step in 0..100_usize {
                let now = start + Duration::from_millis(500) * u32::try_from(step).unwrap();
                let seen = |lag| &stored[step.saturating_sub(lag)];
                for (replica, lag) in replicas.iter_mut().zip([0, standby_lag]) {
                    replica.observe(Some(if step < 10 + lag { &old } else { &new }.clone()), Some(seen(lag)), now);
                    let Trust { bundle, token } = seen(server_lag);
                    assert!(
                        bundle.contains(&replica.served.as_ref().unwrap().certificate)
                            && replica.accepts(&public_name(token))
                    );
                }
                stored.push(replicas[0].to_register(Some(seen(0)), now).unwrap());
            }
            assert_eq!(stored.pop(), Some(Trust { bundle: new.certificate.clone(), token: new.token.clone() }));
            assert!(replicas.iter().all(|replica| !replica.accepts(&public_name(&old.token))));
        }
    }
}
