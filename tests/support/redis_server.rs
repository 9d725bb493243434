//! A real server on a free loopback port: the program in `REDIS_SERVER`, or else `redis-server`.

#![allow(dead_code, reason = "each program uses some of it")]

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::string::{String, ToString};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;
use std::vec::Vec;
use std::{format, thread};

use redis::FromRedisValue;

pub struct Server {
    pub port: u16,
    pub folder: tempfile::TempDir,
    options: Vec<String>,
    child: Option<Child>,
}

/// Below the range that the system gives to clients, so that none takes it while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 10_000 + (std::process::id() % 100) as u16 * 200 + TAKEN.fetch_add(1, Ordering::Relaxed);
    (0..1_000)
        .map(|_| next())
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port")
}

/// Tries for ten seconds.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    assert!(
        (0..1_000).any(|_| holds() || (thread::sleep(Duration::from_millis(10)), false).1),
        "it never held"
    );
}

impl Server {
    pub fn start() -> Self {
        Self::with("")
    }

    pub fn with(options: &str) -> Self {
        let options = options.split_whitespace().map(String::from).collect();
        let mut server =
            Self { port: free_port(), folder: tempfile::tempdir().unwrap(), options, child: None };
        server.restart();
        server
    }

    /// Three primaries, each with a third of the slots.
    pub fn cluster() -> [Self; 3] {
        let buses = [0; 3].map(|_| free_port());
        let nodes = buses.map(|bus| Self::with(&format!("--cluster-enabled yes --cluster-port {bus}")));
        for (at, slots) in ["0 5460", "5461 10922", "10923 16383"].into_iter().enumerate() {
            nodes[at].run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            nodes[at].run::<()>(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        }
        for (node, next) in nodes.iter().zip([1, 2, 0]) {
            node.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[next].port, buses[next]));
        }
        eventually(|| {
            nodes.iter().all(|node| node.run::<String>("CLUSTER INFO").contains("cluster_state:ok"))
        });
        nodes
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn restart(&mut self) {
        self.kill();
        let program = std::env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(&program);
        command
            .args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""])
            .args(&self.options);
        let child = command.current_dir(self.folder.path()).stdout(Stdio::null()).spawn();
        self.child = Some(child.unwrap_or_else(|error| panic!("these tests need `{program}`: {error}")));
        eventually(|| self.try_run::<String>("PING").is_ok());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }

    /// `STOP` freezes it, and `CONT` thaws it.
    pub fn signal(&self, signal: &str) {
        let pid = self.child.as_ref().unwrap().id().to_string();
        assert!(Command::new("kill").args(["-s", signal, &pid]).status().unwrap().success());
    }

    pub fn try_run<T: FromRedisValue>(&self, command: &str) -> redis::RedisResult<T> {
        let words: Vec<&str> = command.split(' ').collect();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut redis::Client::open(self.url())?.get_connection()?)
    }

    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_run(command).unwrap()
    }

    pub fn keys(&self) -> Vec<String> {
        self.run("KEYS *")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
