//! The gateway example as a process of its own, and a real HTTP client for it.

#![allow(dead_code, reason = "each program uses some of it")]

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// Where the examples are, built with the features of this test so that little is compiled again.
pub static EXAMPLES: LazyLock<PathBuf> = LazyLock::new(|| {
    let features = [
        ("tower", true),
        ("tokio", cfg!(feature = "tokio")),
        ("redis", cfg!(feature = "redis")),
        ("tls", cfg!(feature = "tls")),
        ("serde", cfg!(feature = "serde")),
        ("backoff", cfg!(feature = "backoff")),
        ("defmt", cfg!(feature = "defmt")),
        ("metrics", cfg!(feature = "metrics")),
        ("critical-section", cfg!(feature = "critical-section")),
    ];
    let features: Vec<&str> = features.into_iter().filter_map(|(name, on)| on.then_some(name)).collect();
    let profile = if cfg!(debug_assertions) { "test" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--examples", "--profile", profile, "--features", &features.join(",")]);
    // Cargo sets these for a test. ring's build script watches them, so with them all that needs it would be built again.
    let is_the_tests = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(is_the_tests).for_each(|name| _ = cargo.env_remove(name));
    assert!(cargo.status().unwrap().success());
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples")
});

pub struct Gateway {
    pub url: String,
    pub http: reqwest::Client,
    child: Child,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub retry_after: Option<u64>,
    pub body: Value,
}

impl Gateway {
    pub fn start(arguments: &str) -> Self {
        Self::through(&mut Command::new(EXAMPLES.join("gateway")), arguments)
    }

    pub fn through(command: &mut Command, arguments: &str) -> Self {
        Self::spawn(command.stderr(Stdio::null()).args(arguments.split(' ')))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().expect("it starts").unwrap();
        let url = line.strip_prefix("listening on ").unwrap().into();
        Self { url, http: reqwest::Client::builder().no_proxy().build().unwrap(), child }
    }

    /// `route` is a method and a path.
    pub fn request(&self, token: &str, route: &str) -> reqwest::RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(token)
    }

    pub async fn call(&self, token: &str, route: &str) -> Reply {
        reply(self.request(token, route)).await
    }

    /// Calls until the first 429, and gives the number of calls before it.
    pub async fn until_refused(&self, token: &str, route: impl Fn(u64) -> String) -> (u64, Reply) {
        for passed in 0..5_000 {
            let reply = self.call(token, &route(passed)).await;
            assert!(reply.status < 500, "{reply:?}");
            if reply.status == 429 {
                return (passed, reply);
            }
        }
        panic!("{} was never refused", route(0));
    }
}

/// Reads only a JSON body, since a stream may not end.
pub async fn reply(request: reqwest::RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers());
    assert!(!headers.keys().any(|name| name.as_str().contains("limit")), "{headers:?}");
    let retry_after = headers.get("retry-after").map(|secs| secs.to_str().unwrap().parse().unwrap());
    assert!(status == 429 || retry_after.is_none());
    let is_json = headers.get("content-type").is_some_and(|kind| kind == "application/json");
    let body =
        if is_json { serde_json::from_slice(&response.bytes().await.unwrap()).unwrap() } else { Value::Null };
    Reply { status, retry_after, body }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
