//! A relay on loopback that stands in for a network: it delays what it carries, and can be made to misbehave.

#![allow(dead_code, reason = "each program uses some of it")]

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    target: AtomicU16,
    round_trip_micros: AtomicU64,
    connections: AtomicU64,
    /// Connections with a lower number carry nothing, and are not closed.
    cut_below: AtomicU64,
    replies_held_until: Mutex<Instant>,
    is_stopped: AtomicBool,
}

impl Relay {
    /// With a round trip of 2 ms.
    pub fn new(port: u16, target: u16) -> Self {
        // Another test's child can hold the socket that found this port free, between its fork and its exec.
        let bind = |_| {
            let bound = TcpListener::bind(("127.0.0.1", port));
            bound.inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(10))).ok()
        };
        let listener = (0..500).find_map(bind).expect("the relay's port stays taken");
        let state = Arc::new(State {
            target: target.into(),
            round_trip_micros: 2_000.into(),
            connections: 0.into(),
            cut_below: 0.into(),
            replies_held_until: Instant::now().into(),
            is_stopped: false.into(),
        });
        let relay = Self { port, state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", state.target.load(SeqCst))) else {
                    continue;
                };
                let number = state.connections.fetch_add(1, SeqCst);
                carry(client.try_clone().unwrap(), server.try_clone().unwrap(), state.clone(), number, false);
                carry(server, client, state.clone(), number, true);
            }
        });
        relay
    }

    pub fn set_round_trip(&self, time: Duration) {
        self.state.round_trip_micros.store(time.as_micros() as u64, SeqCst);
    }

    /// New connections go to this port, as they do when a name has moved.
    pub fn point_at(&self, target: u16) {
        self.state.target.store(target, SeqCst);
    }

    pub fn hold_replies(&self, time: Duration) {
        *self.state.replies_held_until.lock().unwrap() = Instant::now() + time;
    }

    /// The open connections go silent, as they do when a host vanishes.
    pub fn cut(&self) {
        self.state.cut_below.store(self.connections(), SeqCst);
    }

    /// Those that have reached the server so far.
    pub fn connections(&self) -> u64 {
        self.state.connections.load(SeqCst)
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, state: Arc<State>, number: u64, is_reply: bool) {
    let ((sent, in_transit), held) = (mpsc::channel::<(Instant, Vec<u8>)>(), state.clone());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let due = Instant::now() + Duration::from_micros(state.round_trip_micros.load(SeqCst) / 2);
            if number >= state.cut_below.load(SeqCst) && sent.send((due, buffer[..length].into())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_transit {
            let due = if is_reply { due.max(*held.replies_held_until.lock().unwrap()) } else { due };
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
