//! Gateway processes that share one Redis.

use std::process::Command;
use std::time::Duration;

use crate::gateway::{EXAMPLES, Gateway};
use crate::{Server, rows, until};

fn start(policy: &str, server: &Server) -> Gateway {
    Gateway::start(&format!("--policy {policy} --plan 1000 --redis {}", server.url()))
}

async fn admitted(gateway: &Gateway, token: &str, tries: u32) -> u32 {
    let mut admitted = 0;
    for _ in 0..tries {
        admitted += u32::from(gateway.call(token, "POST /messages/send").await.status == 200);
    }
    admitted
}

#[tokio::test]
async fn each_row_gives_its_documented_answer_on_redis() {
    let server = Server::start();
    rows::synergy(&start("synergy", &server)).await;
    rows::zynzap(&start("zynzap", &server)).await;
}

#[tokio::test]
async fn two_gateways_admit_120_between_them_and_still_refuse_after_a_restart() {
    let server = Server::start();
    for expected in [120, 0] {
        let [a, b] = [0; 2].map(|_| start("zynzap", &server));
        let (a, b) = tokio::join!(admitted(&a, "acme.one", 100), admitted(&b, "acme.two", 100));
        assert_eq!(a + b, expected);
    }
}

#[tokio::test]
async fn a_top_up_on_one_gateway_lifts_the_volume_on_another() {
    let server = Server::start();
    let [a, b] =
        [0; 2].map(|_| Gateway::start(&format!("--policy synergy --plan 2 --redis {}", server.url())));
    let sends = async || b.until_refused("acme.k", |_| "POST /v25.0/1/messages".into()).await.0;
    assert_eq!(sends().await, 2);
    a.call("acme.k", "POST /v1/billing/top-up/3").await;
    assert_eq!(sends().await, 3);
}

#[tokio::test]
async fn a_gateway_that_has_admitted_120_admits_no_more_when_redis_dies() {
    let mut server = Server::start();
    let gateway = start("zynzap", &server);
    assert_eq!(admitted(&gateway, "acme.k", 120).await, 120);
    server.kill();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!((admitted(&gateway, "acme.k", 200).await, admitted(&gateway, "new.k", 200).await), (0, 120));
}

#[tokio::test]
async fn two_servers_whose_clocks_differ_by_a_minute_share_one_limit() {
    let server = Server::start();
    // Asks `faketime` for its library, since it would leave the gateway running as its own child.
    let library = Command::new("faketime")
        .args(["-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .expect("it needs `faketime`");
    let mut command = Command::new(EXAMPLES.join("gateway"));
    command.env("LD_PRELOAD", String::from_utf8(library.stdout).unwrap().trim()).env("FAKETIME", "+61");
    let ahead = Gateway::through(&mut command, &format!("--policy zynzap --redis {}", server.url()));
    let here = start("zynzap", &server);
    let date = async |gateway: &Gateway| {
        gateway.request("", "GET /").send().await.unwrap().headers()["date"].to_str().unwrap()[..22]
            .to_owned()
    };
    assert_ne!(date(&here).await, date(&ahead).await);
    assert_eq!((admitted(&here, "acme.k", 100).await, admitted(&ahead, "acme.k", 100).await), (100, 20));
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_redis_under_load_gives_no_5xx_and_limiting_resumes_by_itself() {
    let mut server = Server::start();
    let (synergy, [a, b]) = (start("synergy", &server), [0; 2].map(|_| start("zynzap", &server)));
    let load = async |gateway: &Gateway, route| {
        for n in 0..400 {
            let status = gateway.call(&format!("load{n}.k"), route).await.status;
            assert!(matches!(status, 200 | 429), "{status}");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let kill = async {
        tokio::time::sleep(Duration::from_millis(150)).await;
        server.kill();
    };
    tokio::join!(
        load(&synergy, "POST /v25.0/1/messages"),
        load(&a, "POST /messages/send"),
        load(&b, "GET /media/1"),
        kill
    );
    assert_eq!(synergy.call("down.k", "POST /v25.0/1/messages").await.retry_after, Some(1));
    server.restart();
    until(async || synergy.call("up.k", "POST /v25.0/1/messages").await.status == 200).await;
    assert_eq!(admitted(&a, "up.k", 100).await + admitted(&b, "up.k", 100).await, 120);
}
