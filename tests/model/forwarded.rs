//! `X-Forwarded-For` chains, whose left end the client writes.

use std::net::{IpAddr, SocketAddr};

use catraca::ClientAddr;
use http::{HeaderValue, Request};

use super::input::Input;

/// An address, its key, and whether it is a trusted proxy.
fn host(input: &mut Input) -> (IpAddr, IpAddr, bool) {
    let (n, m) = (input.between(0, 255), input.between(0, 255));
    let (address, key, trusted) = match input.between(0, 6) {
        0 | 1 => (format!("10.0.{n}.{m}"), format!("10.0.{n}.{m}"), true),
        2 => (format!("fd00::{n}:{m}"), "fd00::".into(), true),
        3 => (format!("192.0.2.{n}"), format!("192.0.2.{n}"), false),
        4 => (format!("::ffff:192.0.2.{n}"), format!("192.0.2.{n}"), false),
        5 => (format!("64:ff9b::192.0.2.{n}"), format!("192.0.2.{n}"), false),
        _ => (format!("2001:db8:0:{n:x}{m:02x}:8000::{m}"), format!("2001:db8:0:{n:x}00::"), false),
    };
    (address.parse().unwrap(), key.parse().unwrap(), trusted)
}

pub fn forwarded(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let client =
        ClientAddr::new(|extensions| extensions.get().copied()).trust(["10.0.0.0/8", " FD00::/8 "]).unwrap();
    // From the peer outwards, ending with a host that is not trusted.
    let mut chain = vec![host(&mut input)];
    while chain[chain.len() - 1].2 && chain.len() < 6 {
        chain.push(host(&mut input));
    }
    let mut lines = vec![if chain[chain.len() - 1].2 { Vec::new() } else { bytes.to_vec() }];
    for (address, ..) in chain[1..].iter().rev() {
        let hop =
            if input.one_in(2) { SocketAddr::new(*address, 443).to_string() } else { address.to_string() };
        match input.pick(&[",", ", ", " ,\t", "a new line"]) {
            "a new line" => lines.push(hop.into_bytes()),
            comma => lines.last_mut().unwrap().extend([comma, &hop].concat().bytes()),
        }
    }
    let mut request = Request::builder().extension(SocketAddr::new(chain[0].0, 1));
    for mut line in lines {
        line.retain(|byte| *byte == b'\t' || !byte.is_ascii_control());
        request = request.header("X-Forwarded-For", HeaderValue::from_bytes(&line).unwrap());
    }
    assert_eq!(client.of(&request.body(()).unwrap()), chain[chain.len() - 1].1);
}
