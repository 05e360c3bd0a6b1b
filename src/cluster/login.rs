//! Keeps a token from a login plugin fresh. The client stays the same, so a new token interrupts no watch.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{error::Error, exec, pacing::jittered, plugins::Invocation};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Time for a few runs that fail, before the token expires.
const RENEWAL_LEAD: Duration = Duration::from_mins(2);
/// A server that rejects every token has the plugin run no more often than this.
const REJECTION_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Login {
    state: watch::Sender<State>,
    _renewal: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    /// It is used until it is replaced or rejected: the server's clock decides when it expires.
    bearer: Option<HeaderValue>,
    /// Of the last run.
    failure: Option<Error>,
    rejected_at: Option<Instant>,
}

impl State {
    fn outcome(&self) -> Option<Result<HeaderValue, Error>> {
        self.bearer.clone().map(Ok).or_else(|| self.failure.clone().map(Err))
    }
}

impl Login {
    pub fn start(plugin: Invocation) -> Self {
        let state = watch::Sender::new(State::default());
        Self { _renewal: AbortOnDropHandle::new(tokio::spawn(renew(plugin, state.clone()))), state }
    }

    /// Sends the request with the token. After a 401 a read is sent again with a new one, so its watch keeps its
    /// position. A write never waits for the plugin, since it would be out of date by then.
    pub async fn authorize<B, F>(
        &self,
        request: Request<Bytes>,
        send: impl Fn(Request<Bytes>) -> F,
    ) -> Result<Response<B>, Error>
    where
        F: Future<Output = Result<Response<B>, Error>>,
    {
        let with = |bearer: &HeaderValue| {
            let mut request = request.clone();
            request.headers_mut().insert(header::AUTHORIZATION, bearer.clone());
            request
        };
        let is_read = request.method() == Method::GET;
        let bearer = if is_read { self.bearer().await? } else { self.bearer_now()? };
        let response = send(with(&bearer)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.reject(&bearer);
            if is_read {
                let renewed = self.bearer().await?;
                if renewed != bearer {
                    return send(with(&renewed)).await;
                }
            }
        }
        Ok(response)
    }

    /// Waits for the plugin, if there is neither a token nor a failure.
    async fn bearer(&self) -> Result<HeaderValue, Error> {
        // Cannot fail: `self` has the sender.
        let _ = self.state.subscribe().wait_for(|state| state.outcome().is_some()).await;
        self.bearer_now()
    }

    fn bearer_now(&self) -> Result<HeaderValue, Error> {
        let outcome = self.state.borrow().outcome();
        outcome.unwrap_or_else(|| Err(Error::Transport("the login plugin has not given a new token yet".to_owned())))
    }

    /// The server has answered 401 to this token.
    fn reject(&self, bearer: &HeaderValue) {
        self.state.send_if_modified(|state| {
            let is_due = state.bearer.as_ref() == Some(bearer)
                && state.rejected_at.is_none_or(|at| at.elapsed() >= REJECTION_INTERVAL);
            if is_due {
                (state.bearer, state.rejected_at) = (None, Some(Instant::now()));
            }
            is_due
        });
    }
}

async fn renew(plugin: Invocation, state: watch::Sender<State>) {
    let mut retry = SHORTEST_PAUSE;
    loop {
        match exec::run(&plugin).await {
            Ok(token) => {
                state.send_modify(|state| (state.bearer, state.failure) = (Some(token.bearer), None));
                retry = SHORTEST_PAUSE;
                let pause = token.lifetime.map_or(Duration::MAX, time_to_renewal);
                let _ = timeout(pause, state.subscribe().wait_for(|state| state.bearer.is_none())).await;
            }
            Err(error) => {
                state.send_modify(|state| state.failure = Some(error));
                sleep(jittered(retry)).await;
                retry = (retry * 2).min(LONGEST_RETRY);
            }
        }
    }
}

/// The lead varies, so that the plugins of clusters that started together do not keep running together.
fn time_to_renewal(lifetime: Duration) -> Duration {
    if lifetime.is_zero() {
        // The clocks disagree, and running it again at once would not help.
        return LONGEST_RETRY;
    }
    let lead = (lifetime / 2).min(RENEWAL_LEAD).mul_f64(1.0 - fastrand::f64() / 2.0);
    lifetime.saturating_sub(lead).max(SHORTEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::plugins::V1BETA1;

    #[test]
    fn a_token_is_renewed_before_it_expires_and_never_in_a_tight_loop() {
        for (lifetime, earliest, latest) in [(900, 780, 840), (8, 4, 6), (1, 1, 1), (0, 30, 30)] {
            let pause = time_to_renewal(Duration::from_secs(lifetime)).as_secs();
            assert!((earliest..=latest).contains(&pause), "{lifetime}: {pause}");
        }
    }

    #[tokio::test]
    async fn rejections_in_a_row_run_the_plugin_once() {
        let args = vec!["-c".into(), r#"printf '{"status": {"token": "%s"}}' $$"#.into()];
        let login = Login::start(Invocation { path: "/bin/sh".into(), args, env: [].into(), api_version: V1BETA1 });
        let first = login.bearer().await.unwrap();
        login.reject(&first);
        assert!(login.bearer_now().is_err());
        let second = login.bearer().await.unwrap();
        assert_ne!(first, second);
        login.reject(&first);
        login.reject(&second);
        assert_eq!(login.bearer_now().unwrap(), second);
    }
}
