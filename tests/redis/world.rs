//! A real Redis whose time a test sets. A relay hands each script the time in place of its one call of `TIME`, and
//! changes nothing else.

use std::collections::HashMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use catraca::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Server, patient};

/// A midnight in the year 2100: 16 digits of microseconds, and late enough that Redis itself expires nothing.
pub const START: Duration = Duration::from_secs(4_102_444_800);

pub struct World {
    pub backend: Backend,
    pub clock: Arc<ManualClock>,
    runtime: tokio::runtime::Runtime,
    pub server: Server,
}

impl World {
    pub fn new() -> Self {
        let (server, clock) = (Server::start(), Arc::new(ManualClock::new()));
        clock.set(START);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, port, time) =
            (format!("redis://{}", listener.local_addr().unwrap()), server.port, clock.clone());
        thread::spawn(move || {
            relay(listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap(), &time)
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let redis = runtime.block_on(patient().lease(Duration::from_secs(86_400)).connect(url)).unwrap();
        Self { backend: redis.into(), clock, runtime, server }
    }

    /// Each case is thousands of round trips.
    pub fn cases(_: u32) -> Config {
        Config {
            cases: 1,
            rng_seed: RngSeed::Fixed(2_718),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        }
    }

    pub fn set(&self, time: Duration) {
        self.run(self.backend.flush()).unwrap();
        self.clock.set(time);
    }

    pub fn set_millis(&self, millis: u64) {
        self.set(START + Duration::from_millis(millis));
    }

    pub fn run<T>(&self, decision: impl Future<Output = T>) -> T {
        self.runtime.block_on(decision)
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, clock: &ManualClock) {
    let (mut replies, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
    client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
    thread::spawn(move || std::io::copy(&mut replies, &mut back));
    let (mut parser, mut shas) = (redis::Parser::new(), HashMap::new());
    let sha = |source: &str| redis::Script::new(source).get_hash().as_bytes().to_vec();
    while let Ok(command) = parser.parse_value(&mut client) {
        let mut words: Vec<Vec<u8>> = redis::from_redis_value(command).unwrap();
        if words[0] == b"EVAL" {
            let source = String::from_utf8(words[1].clone()).unwrap();
            let timed = source.replace("redis.call('TIME')", "{table.remove(ARGV), table.remove(ARGV)}");
            assert_ne!(timed, source);
            shas.insert(sha(&source), sha(&timed));
            words[1] = timed.into();
        } else if words[0] == b"EVALSHA" {
            words[1] = shas[&words[1]].clone();
        }
        if words[0].starts_with(b"EVAL") {
            let micros = clock.now_nanos() / 1_000;
            words.extend([micros % 1_000_000, micros / 1_000_000].map(|figure| figure.to_string().into()));
        }
        if server.write_all(&redis::pack_command(&words)).is_err() {
            return;
        }
    }
}
