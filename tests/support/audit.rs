//! What one user asked of the API server, from its audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

use super::{Api, Plane, poll};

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

impl Audit {
    pub fn start(plane: &Plane, admin: &Api, user: &str) -> Self {
        let log = plane.directory.join("audit.log");
        let offset = log.metadata().expect("this control plane keeps an audit log").len();
        let mut audit = Self { admin: admin.clone(), log, user: admin.expand(user), offset };
        audit.offset = audit.read().1;
        audit
    }

    pub fn requests(&self) -> Vec<Request> {
        self.read().0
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

    /// Reads up to a request sent now, since a line is written only after its request has been answered.
    fn read(&self) -> (Vec<Request>, u64) {
        let marker = format!("/version?marker={:x}", fastrand::u64(..));
        self.admin.get(&marker).expect("mark the audit log");
        let user = format!(r#""user":{{"username":"{}""#, self.user);
        poll(|| {
            let mut log = BufReader::new(File::open(&self.log).expect("open the audit log"));
            let mut offset = log.seek(SeekFrom::Start(self.offset)).expect("seek in the audit log");
            let mut requests = Vec::new();
            for line in log.lines().map_while(Result::ok) {
                offset += line.len() as u64 + 1;
                if line.contains(&marker) {
                    return Ok((requests, offset));
                }
                if line.contains(&user) {
                    requests.extend(serde_json::from_str(&line).ok().as_ref().and_then(Request::parse));
                }
            }
            Err("the marker in the audit log".to_owned())
        })
    }
}
