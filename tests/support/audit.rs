//! What one user asked of the API server, from its audit log.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Api, Plane, poll};

/// A write that a killed server never answered, or that a webhook stalls, is waited for no longer than this.
const WAIT_FOR_ANSWERS: Duration = Duration::from_secs(5);

/// The requests of one user since this value was made, also those that impersonate someone.
pub struct Audit {
    admin: Api,
    log: PathBuf,
    user: String,
    offset: u64,
}

#[derive(Debug)]
pub struct Request {
    pub verb: String,
    /// Such as `configmaps` or `clustersyncrules/status`; empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    pub user_agent: String,
    /// Empty unless the request impersonated someone.
    pub impersonated: String,
}

impl Request {
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.uri.contains("dryRun=All")
    }

    fn parse(event: &Value) -> Option<Self> {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        // A watch is logged when it starts and again when it ends; a refused one too.
        let stage = if event["verb"] == "watch" { "ResponseStarted" } else { "ResponseComplete" };
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        (event["stage"] == stage).then(|| Self {
            verb: text("/verb"),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            user_agent: text("/userAgent"),
            impersonated: text("/impersonatedUser/username"),
        })
    }
}

/// The part of the log up to a marker.
struct Excerpt {
    requests: Vec<Request>,
    /// The offset after the marker.
    end: u64,
    /// The ids of the writes that arrived before the marker, and whose answer is not logged yet.
    unanswered: HashSet<String>,
}

impl Audit {
    pub fn start(plane: &Plane, admin: &Api, user: &str) -> Self {
        let log = plane.directory.join("audit.log");
        let offset = log.metadata().expect("this control plane keeps an audit log").len();
        let mut audit = Self { admin: admin.clone(), log, user: admin.expand(user), offset };
        let marker = audit.mark();
        audit.offset = poll(|| audit.read(&marker)).end;
        audit
    }

    /// A watch shows a write before the server has logged its answer, so this waits for the writes under way.
    pub fn requests(&self) -> Vec<Request> {
        let (marker, start) = (self.mark(), Instant::now());
        poll(|| {
            let excerpt = self.read(&marker)?;
            let is_complete = excerpt.unanswered.is_empty() || start.elapsed() > WAIT_FOR_ANSWERS;
            if is_complete { Ok(excerpt.requests) } else { Err("the answers to writes".to_owned()) }
        })
    }

    /// Every write, refused ones too, except to Events and Leases.
    pub fn writes(&self) -> Vec<Request> {
        let mut requests = self.requests();
        requests.retain(|request| request.is_write() && !matches!(request.resource.as_str(), "events" | "leases"));
        requests
    }

    /// The writes to one resource, such as `configmaps`.
    pub fn writes_to(&self, resource: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.is_write() && request.resource == resource).collect()
    }

    #[track_caller]
    pub fn assert_no_writes(&self) {
        let writes = self.writes();
        assert!(writes.is_empty(), "{} wrote: {writes:#?}", self.user);
    }

    /// Sends a request that can be found in the log.
    fn mark(&self) -> String {
        let marker = format!("/version?marker={:x}", fastrand::u64(..));
        self.admin.get(&marker).expect("mark the audit log");
        marker
    }

    fn read(&self, marker: &str) -> Result<Excerpt, String> {
        let user = format!(r#""user":{{"username":"{}""#, self.user);
        let mut log = BufReader::new(File::open(&self.log).expect("open the audit log"));
        let mut offset = log.seek(SeekFrom::Start(self.offset)).expect("seek in the audit log");
        let (mut requests, mut unanswered, mut end) = (Vec::new(), HashSet::new(), None);
        for line in log.lines().map_while(Result::ok) {
            offset += line.len() as u64 + 1;
            if line.contains(marker) {
                end = Some(offset);
            }
            if !line.contains(&user) {
                continue;
            }
            let Ok(event) = serde_json::from_str::<Value>(&line) else { continue };
            let id = event["auditID"].to_string();
            let is_read = matches!(event["verb"].as_str(), Some("get" | "list" | "watch"));
            if event["stage"] == "RequestReceived" {
                if end.is_none() {
                    unanswered.insert(id);
                }
            } else if unanswered.remove(&id) || (is_read && end.is_none()) {
                requests.extend(Request::parse(&event));
            }
        }
        Ok(Excerpt { requests, end: end.ok_or("the marker in the audit log")?, unanswered })
    }
}
