//! A real server on a free loopback port: the program in `REDIS_SERVER`, or else `redis-server`.
//! Its `url` leads through a relay that adds delay.

#![allow(dead_code, reason = "each program uses some of it")]

#[path = "relay.rs"]
mod relay;

use std::net::{TcpListener, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;
use std::time::Duration;

use redis::FromRedisValue;
use relay::Relay;

pub struct Server {
    pub port: u16,
    pub relay: Relay,
    pub folder: tempfile::TempDir,
    program: String,
    options: Vec<String>,
    child: Option<Child>,
}

/// Below the range that the system gives to clients, so that none takes it while its server restarts. So is the
/// port 10,000 above it, which a cluster's node takes too.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    // A UDP socket on the first of 800 ports keeps them from any other test program, for as long as this one runs.
    static RANGE: LazyLock<(u16, UdpSocket)> = LazyLock::new(|| {
        let reserve = |first| Some((first, UdpSocket::bind(("127.0.0.1", first)).ok()?));
        (10_000..19_600).step_by(800).find_map(reserve).expect("at most 12 test programs at a time")
    });
    let next = || RANGE.0 + TAKEN.fetch_add(1, Ordering::Relaxed) % 800;
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..1_000).map(|_| next()).find(|port| is_free(*port) && is_free(port + 10_000)).expect("a free port")
}

/// Tries for thirty seconds.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    assert!(
        (0..3_000).any(|_| holds() || (thread::sleep(Duration::from_millis(10)), false).1),
        "it never held"
    );
}

impl Server {
    pub fn start() -> Self {
        Self::with("")
    }

    pub fn with(options: &str) -> Self {
        Self::of(&std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()), "", options)
    }

    /// In `options`, `RELAY` is the port of its relay.
    pub fn of(program: &str, file: &str, options: &str) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        let relay = Relay::new(free_port(), port);
        std::fs::write(folder.path().join("redis.conf"), file).unwrap();
        let options = options.replace("RELAY", &relay.port.to_string());
        let options = options.split_whitespace().map(String::from).collect();
        let mut server = Self { port, relay, folder, program: program.into(), options, child: None };
        server.restart();
        server
    }

    pub fn replica_of(primary: &Self, options: &str) -> Self {
        let replica = Self::with(&format!("--replica-announce-port RELAY {options}"));
        replica.follow(primary);
        replica
    }

    pub fn follow(&self, primary: &Self) {
        primary.run::<()>("CONFIG SET repl-diskless-sync-delay 0");
        self.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.relay.port));
        eventually(|| self.is_in_sync());
    }

    pub fn is_in_sync(&self) -> bool {
        self.try_run::<String>("INFO replication").is_ok_and(|info| info.contains("master_link_status:up"))
    }

    /// A Sentinel that knows `primary` as `limits`, once it has found the replica.
    pub fn sentinel(primary: &Self) -> Self {
        let file = format!(
            "sentinel monitor limits 127.0.0.1 {} 1\nsentinel down-after-milliseconds limits 2000\n\
             sentinel failover-timeout limits 3000\n",
            primary.relay.port
        );
        let sentinel = Self::of(&primary.program, &file, "--sentinel");
        sentinel.wait_for_a_replica();
        sentinel
    }

    pub fn wait_for_a_replica(&self) {
        let is_fit = |replica: &std::collections::HashMap<String, String>| {
            replica["master-link-status"] == "ok" && replica["flags"] == "slave"
        };
        eventually(|| self.run::<Vec<_>>("SENTINEL replicas limits").iter().any(is_fit));
    }

    /// The primaries, which share the slots evenly, and then a replica of the first if asked for.
    pub fn cluster(primaries: usize, has_replica: bool) -> Vec<Self> {
        let options = "--cluster-enabled yes --cluster-announce-port RELAY --repl-diskless-sync-delay 0";
        let nodes: Vec<_> = (0..primaries + usize::from(has_replica)).map(|_| Self::with(options)).collect();
        for (at, node) in nodes.iter().enumerate() {
            node.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            let slots: Vec<_> = (0..16_384)
                .filter(|slot| slot * primaries / 16_384 == at)
                .map(|slot| slot.to_string())
                .collect();
            if !slots.is_empty() {
                node.run::<()>(&format!("CLUSTER ADDSLOTS {}", slots.join(" ")));
            }
        }
        for (at, node) in nodes.iter().enumerate() {
            nodes[..at].iter().for_each(|other| node.run(&format!("CLUSTER MEET 127.0.0.1 {}", other.port)));
        }
        for replica in &nodes[primaries..] {
            let replicate = format!("CLUSTER REPLICATE {}", nodes[0].run::<String>("CLUSTER MYID"));
            eventually(|| replica.try_run::<()>(&replicate).is_ok());
            let is_known = |node: &Self| node.run::<String>("CLUSTER NODES").contains("slave");
            eventually(|| replica.is_in_sync() && nodes.iter().all(is_known));
        }
        eventually(|| nodes.iter().all(Self::is_cluster_up));
        nodes
    }

    pub fn is_cluster_up(&self) -> bool {
        self.run::<String>("CLUSTER INFO").contains("cluster_state:ok")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.relay.port)
    }

    /// With no relay between.
    pub fn bare_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The script calls that it has been sent.
    pub fn calls(&self) -> u64 {
        let stats: String = self.run("INFO commandstats");
        let scripts = stats.lines().filter(|line| line.starts_with("cmdstat_eval"));
        scripts.map(|line| line.split(['=', ',']).nth(1).unwrap().parse::<u64>().unwrap()).sum()
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut command = Command::new(&self.program);
        command.args(["redis.conf", "--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        if !self.options.contains(&"--sentinel".into()) {
            command.args(["--save", ""]);
        }
        let child = command.args(&self.options).current_dir(self.folder.path()).stdout(Stdio::null()).spawn();
        self.child =
            Some(child.unwrap_or_else(|error| panic!("these tests need `{}`: {error}", self.program)));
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
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut redis::Client::open(self.bare_url())?.get_connection()?)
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
