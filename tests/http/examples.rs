//! The gateway and the client, as their users run them.

use std::process::Command;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::gateway::{Gateway, reply};
use crate::rows;

#[tokio::test]
async fn each_synergy_row_gives_its_documented_answer() {
    rows::synergy(&Gateway::start("--policy synergy --plan 1000")).await;
}

#[tokio::test]
async fn each_zynzap_row_gives_its_documented_answer() {
    rows::zynzap(&Gateway::start("--policy Zynzap")).await;
}

#[tokio::test]
async fn zynzaps_sizes_and_deadlines_hold_and_size_comes_first() {
    let gateway = Gateway::start("--policy zynzap");
    let status_of = async |head: &str, body: &[u8]| {
        let mut socket = tokio::net::TcpStream::connect(&gateway.url["http://".len()..]).await.unwrap();
        let head = format!("POST {head}\r\nHost: test\r\nAuthorization: bearer one.k.1\r\n\r\n");
        socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        let mut status = [0; 12];
        socket.read_exact(&mut status).await.unwrap();
        String::from_utf8_lossy(&status[9..]).into_owned()
    };
    let chunked = format!("1001\r\n{}\r\n0\r\n\r\n", "x".repeat(4_097));
    assert_eq!(status_of("/rpc/x HTTP/1.1\r\nContent-Length: 12582913", b"").await, "413");
    assert_eq!(
        status_of("/sessions/create HTTP/1.1\r\nTransfer-Encoding: chunked", chunked.as_bytes()).await,
        "413"
    );
    assert_eq!(status_of("/sessions/create HTTP/1.1\r\nContent-Length: 4096", &[0; 4_096]).await, "200");
    assert_eq!(reply(gateway.request("a.k", "POST /rpc/x").body(vec![0; 12 << 20])).await.status, 200);

    let rpc =
        |body: serde_json::Value| reply(gateway.request("a.k", "POST /rpc/list").body(body.to_string()));
    for (deadline, status) in [(0, 400), (30_001, 400), (1, 504), (30_000, 200)] {
        assert_eq!(rpc(json!({ "deadlineMs": deadline, "workMs": 500 })).await.status, status);
    }
    assert_eq!(rpc(json!({ "limit": 999 })).await.body["items"].as_array().unwrap().len(), 200);

    let media = gateway.request("a.k", "GET /media/1?bytes=67108864").send().await.unwrap();
    assert_eq!(media.bytes().await.unwrap().len(), 64 << 20);
    assert_eq!(gateway.call("a.k", "GET /media/1?bytes=67108865").await.status, 413);
    let mut events =
        gateway.request("a.k", "GET /events").header("Last-Event-ID", "41").send().await.unwrap();
    assert!(events.chunk().await.unwrap().unwrap().starts_with(b"id: 42\n"));
}

#[tokio::test]
async fn a_curl_loop_that_sleeps_for_retry_after_gets_its_message_through() {
    let gateway = Gateway::start("--policy synergy");
    let script = r#"
        send() { curl -s --noproxy '*' -o /dev/null -w '%{http_code} %header{retry-after}\n' -X POST -H 'Authorization: Bearer a.k' "$0/v25.0/2/private_replies?n=$1"; }
        set -- $(send '[1-40]' | grep 429 | tail -n 1)
        sleep "$2" && send last"#;
    let output = Command::new("sh").args(["-c", script, &gateway.url]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "200", "{output:?}");
}

#[cfg(feature = "tokio")]
fn client(gateway: &Gateway, arguments: &str) -> (bool, String) {
    let mut client = Command::new(crate::gateway::EXAMPLES.join("client"));
    let output = client.args(["--url", &gateway.url]).args(arguments.split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[cfg(feature = "tokio")]
#[test]
fn the_client_takes_zynzaps_whole_window_and_recovers_from_a_pace_that_is_too_fast() {
    let (ok, text) = client(&Gateway::start("--policy zynzap"), "--policy ZynZap --messages 120");
    assert!(ok && text.starts_with("sent 120 in") && text.contains("with 0 answers of 429"), "{text}");
    let (ok, text) = client(&Gateway::start("--policy synergy"), "--rate 128/s --messages 300");
    let refused: u64 = text.split(' ').nth(6).unwrap().parse().unwrap();
    assert!(ok && text.starts_with("sent 300 in") && refused < 40, "{text}");
}

#[cfg(feature = "tokio")]
#[test]
fn the_client_provokes_no_429_and_does_not_repeat_a_send_that_the_plan_refused() {
    let gateway = Gateway::start("--policy synergy --plan 150");
    let send = |arguments| client(&gateway, arguments);
    let (ok, text) = send("--messages 150");
    assert!(ok && text.starts_with("sent 150 in") && text.contains("with 0 answers of 429"), "{text}");
    let (ok, text) = send("--messages 1");
    assert!(!ok && text.contains("with 1 answers of 429") && text.contains("1390006"), "{text}");
}
